// The values from which a stored matrix is filled: of the type T, unless they are `wide`, and
// multiplied by the scales of their rows and columns. Null scales are ones.

#define SCALED_VALUES \
    Index wide, const void* __restrict__ values, const Wide* __restrict__ row_scales, \
    const Wide* __restrict__ column_scales

struct ScaledValues {
    Index wide;
    const void* values;
    const Wide *row_scales, *column_scales;

    __device__ T operator()(unsigned k, int row, int column) const {
        Wide value = wide ? static_cast<const Wide*>(values)[k] : Wide(static_cast<const T*>(values)[k]);
        if (row_scales) value = row_scales[row] * value;
        if (column_scales) value = value * column_scales[column];
        return T(value);
    }
};

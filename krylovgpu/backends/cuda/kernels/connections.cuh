// Graded connections, and the keys with which nodes stand for election; see `strength.py`.

using Connection = unsigned char;
constexpr unsigned OUT = 0, MUTUAL = 128;

__device__ inline unsigned priority(unsigned node) {
    for (int round = 0; round < 2; ++round) {
        node = (node + 1) * 0x2c1b3c6du & 0x7fffffffu;
        node ^= node >> 15;
    }
    return node + 1;
}

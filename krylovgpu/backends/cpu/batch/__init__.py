"""Many systems on one pattern, each solved whole by one thread; the twin of `batch.cu`."""

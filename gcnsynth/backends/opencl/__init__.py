"""The back ends that run kernels/piano.cl. This is the only home of pyopencl."""

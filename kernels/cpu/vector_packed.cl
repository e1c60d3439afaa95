// The general gemm, launched by the host. device_vector.cl launches the same code from the device.
#include "cpu/vector_packed.clh"

DEFINE_VECTOR_KERNEL(vector_packed)

// vector_packed for launch=device: one child kernel for each share.
#include "common/device_launch.clh"
#include "cpu/vector_packed.clh"

VECTOR_KERNEL void device_vector(PRODUCT_PARAMS, int groups, global int *status)
{
    local vector_t workspace[WORKSPACE_BYTES / VECTOR_BYTES];
    for (int child = 0; child < groups && *status == CLK_SUCCESS; child++) {
        void (^run)(local void *) = ^(local void *own_workspace) {
          product_t product = {PRODUCT_ARGS};
          run_share(&product, child, own_workspace);
        };
        int result = enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(1, 1), run,
                                    (uint)WORKSPACE_BYTES);
        if (falls_to_parent(result, child, status)) {
            product_t product = {PRODUCT_ARGS};
            run_share(&product, child, workspace);
        }
    }
}

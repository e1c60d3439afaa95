/* Regions on a device with its own memory: products that run in stripes, and pins that outlive a context. */
#include "api/regions.h"
#include "faults/rig.h"

static struct rig start_gpu(void)
{
    struct rig rig = rig_create();
    rig.board->poses_as_gpu = true;
    /* Too little for the tiled kernels, which take a CPU long to compile. */
    rig.board->local_mem_bytes = 1024;
    rig_start(&rig, NULL, NULL);
    return rig;
}

static struct product tall_product(int64_t m, bool transposes)
{
    uint64_t seed = 1;
    struct product product = product_random(F32, m, 300, 5, &seed);
    product.c = tensor_random(F32, SHAPE(m, 300), &seed);
    product.sample_count = 20000;
    if (transposes) {
        product.a = tensor_random(F32, SHAPE(5, m), &seed);
        product.trans_a = "true";
    }
    return product;
}

static void compute(const struct rig *rig, struct region *region, struct product product, struct shape shape)
{
    region->used_bytes = 0;
    struct tensor *out = region_place(region, tensor_zeros(F32, shape));
    struct bytes body = region_body(region, product, out);
    expect_status(http_post(rig->daemon, product_path(product, ""), body), 200);
    expect_computed(product, out);
    long launches_before = rig->board->launches;
    expect_status(http_post(rig->daemon, product_path(product, ""), body), 200);
    assert_true(rig->board->launches - launches_before > 1);
}

TEST(stripes_give_the_whole_result)
{
    struct rig rig = start_gpu();
    struct region *region = region_open(rig.daemon, 64 << 20, "");
    for (int transposes = 0; transposes < 2; transposes++)
        compute(&rig, region, tall_product(16385 + 300 * transposes, transposes), SHAPE(16385 + 300 * transposes, 300));
    uint64_t seed = 2;
    struct product sum = {.a = tensor_random(F32, SHAPE(1, 7, 600000), &seed), .is_add = true, .sample_count = 20000};
    sum.b = tensor_random(F32, SHAPE(600000), &seed);
    compute(&rig, region, sum, SHAPE(1, 7, 600000));
    rig_stop(&rig);
}

TEST(a_fault_at_any_point_leaves_a_right_result_or_an_error)
{
    struct rig rig = start_gpu();
    struct region *region = region_open(rig.daemon, 64 << 20, "");
    struct product product = tall_product(8200, false);
    product.sample_count = 1000;
    struct tensor *out = region_place(region, product.c);
    struct bytes body = region_body(region, product, out);
    expect_status(http_post(rig.daemon, "/v1/matmul", body), 200);
    for (int n = 1, left = 0; left == 0; n += is_exhaustive() ? 1 : 7) {
        memset(out->bytes.data, 0, out->bytes.size);
        rig.board->countdowns[CALL_OPENCL] = n;
        struct reply reply = http_post(rig.daemon, "/v1/matmul", body);
        left = atomic_exchange(&rig.board->countdowns[CALL_OPENCL], 0);
        if (reply.status == 200)
            expect_computed(product, out);
        else
            expect_error(reply, 500, "device_error", "");
        /* The region is pinned again for the new context. An old pin that stayed would show as a leak at the end. */
        rig_await_devices(&rig);
        expect_status(http_post(rig.daemon, "/v1/matmul", body), 200);
        expect_computed(product, out);
    }
    rig_stop(&rig);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(stripes_give_the_whole_result),
                     cmocka_unit_test(a_fault_at_any_point_leaves_a_right_result_or_an_error));
}

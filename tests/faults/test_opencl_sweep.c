/* Every OpenCL call may fail. */
#include "faults/sweep.h"

TEST(in_each_kind_of_request)
{
    sweep_requests(CALL_OPENCL, false);
}

TEST(in_each_kind_of_request_on_a_gpu)
{
    sweep_requests(CALL_OPENCL, true);
}

TEST(from_the_start_to_the_first_result)
{
    sweep_start(CALL_OPENCL);
}

int main(void)
{
    return RUN_TESTS(cmocka_unit_test(in_each_kind_of_request), cmocka_unit_test(in_each_kind_of_request_on_a_gpu),
                     cmocka_unit_test(from_the_start_to_the_first_result));
}

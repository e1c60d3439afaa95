/* A user's program: it sees only the installed header and library. */
#include <matmul.h>
#include <stdio.h>

int main(void)
{
    const double a_data[] = {1, 2, 3, 4, 5, 6}, b_data[] = {7, 8, 9, 10, 11, 12};
    struct matmul_array a = {MATMUL_F64, 2, {2, 3}, a_data}, b = {MATMUL_F64, 2, {3, 2}, b_data};
    struct matmul_client *client = matmul_open(NULL, NULL);
    if (!client)
        return 1;
    struct matmul_reply reply;
    bool ok = matmul_compute(client, &(struct matmul_call){.a.array = &a, .b.array = &b}, &reply);
    if (ok) {
        const double *c = reply.result.data;
        printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
    } else {
        fprintf(stderr, "%s\n", matmul_error(client)->text);
    }
    matmul_reply_free(&reply);
    matmul_close(client);
    return !ok;
}

#include "wire/reply/body.h"

void reply_body_add_data(struct reply_body *body, const struct view *view)
{
    body->parts[body->part_count++] =
        (struct reply_part){blob_retain(view->blob), view_data(view), (size_t)view_size_bytes(view)};
}

void reply_body_release(struct reply_body *body)
{
    for (int i = 0; i < body->part_count; i++)
        blob_release(body->parts[i].blob);
    body->part_count = 0;
}

/* Makes an exchange's reply. On whichever thread has the exchange. */
#pragma once

#include "http/net/exchange.h"
#include "wire/reply/writer.h"

#define INFERENCE_LENGTH_HEADER "Inference-Header-Content-Length"

/* Sends exchange->body, which may have no parts. */
bool respond(struct exchange *exchange, unsigned status);

/* After any of the others. A reply that cannot take the header becomes an error. */
bool respond_header(struct exchange *exchange, const char *name, const char *value);

/* Sends exchange->error, in place of any reply made so far. */
void respond_error(struct exchange *exchange);

/* Finishes the writer and sends its document. */
bool respond_json(struct exchange *exchange, unsigned status, struct writer *writer);

/* A problem document as the member `key`, or as the whole document if that is NULL. */
void write_problem(struct writer *writer, const char *key, const struct error *error);

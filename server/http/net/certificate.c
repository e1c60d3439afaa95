#include "http/net/certificate.h"

#include <gnutls/gnutls.h>
#include <stdlib.h>

struct certificate {
    gnutls_certificate_credentials_t credentials;
    struct certificate *older;
};

bool certificate_renew(struct certificate *_Atomic *list, const struct http_settings *settings, struct error *err)
{
    struct certificate *certificate = calloc(1, sizeof *certificate);
    if (!certificate || gnutls_certificate_allocate_credentials(&certificate->credentials) < 0) {
        free(certificate);
        return error_out_of_memory(err);
    }
    int status = gnutls_certificate_set_x509_key_file(certificate->credentials, settings->tls_cert, settings->tls_key,
                                                      GNUTLS_X509_FMT_PEM);
    if (status < 0) {
        certificates_destroy(certificate);
        return error_set(err, ERROR_BAD_REQUEST,
                         "tls_cert '%s' and tls_key '%s' must be a PEM certificate and its unencrypted key (%s)",
                         settings->tls_cert, settings->tls_key, gnutls_strerror(status));
    }
    certificate->older = *list;
    *list = certificate;
    return true;
}

void certificate_present(const struct certificate *certificate, struct MHD_Connection *connection)
{
    if (certificate)
        gnutls_credentials_set(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
                               GNUTLS_CRD_CERTIFICATE, certificate->credentials);
}

void certificates_destroy(struct certificate *list)
{
    for (struct certificate *older; list; list = older) {
        older = list->older;
        gnutls_certificate_free_credentials(list->credentials);
        free(list);
    }
}

/* Reading identities and authorities from files, with blocking calls. */
#include "base/util.h"
#include "tls/tls.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Java's clients refuse a handshake message of more than 32 KiB. */
    AUTHORITY_NAMES_LIMIT_BYTES = 30000
};

static const char binary_hint[] = "convert it if it is DER, PKCS #12 or UTF-16";

/* This is FNV-1a. It only has to notice that the operator's own files have changed. */
uint64_t gyre__tls_fingerprint(uint64_t fingerprint, const void *text, size_t size)
{
    fingerprint += size + 1;
    for (size_t i = 0; i < size; i++)
        fingerprint = (fingerprint ^ ((const unsigned char *)text)[i]) * UINT64_C(0x100000001b3);
    return fingerprint;
}

/* Other libraries take the PEM text itself. It may be a private key, which must not reach a log. */
static int complain_of_file(gyre_tls_problem *problem, int status, const char *path)
{
    if (!*path)
        return gyre__tls_complain(problem, status, "the path of a certificate or key file is empty");
    if (strstr(path, "-----BEGIN"))
        return gyre__tls_complain(problem, status, "PEM text was given in place of a file's path");
    return gyre__tls_complain(problem, status, "%s: %s", path, strerrordesc_np(-status));
}

/* The caller frees `text`, also after a failure. `from_pipe` may be NULL. @return The size, or an error. */
static ssize_t read_text(const char *path, char **text, bool *from_pipe)
{
    *text = malloc(GYRE__PEM_LIMIT_BYTES + 2);
    if (!*text)
        return -ENOMEM;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return -errno;
    if (from_pipe && lseek(fd, 0, SEEK_CUR) < 0)
        *from_pipe = true;
    size_t size = 0;
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(read(fd, *text + size, GYRE__PEM_LIMIT_BYTES + 1 - size))) > 0)
        size += (size_t)count;
    int error = count < 0 ? errno : size > GYRE__PEM_LIMIT_BYTES ? EFBIG : 0;
    close(fd);
    (*text)[size] = '\0';
    return error ? -error : (ssize_t)size;
}

static int read_pem(gyre__tls_config *config, const char *path, gyre_tls_problem *problem,
                    STACK_OF(X509) * certificates, EVP_PKEY **key)
{
    char *text = NULL;
    ssize_t size = read_text(path, &text, &config->from_pipe);
    if (size < 0) {
        free(text);
        return complain_of_file(problem, (int)size, path);
    }
    config->fingerprint = gyre__tls_fingerprint(config->fingerprint, text, (size_t)size);
    int status = gyre__pem_parse(path, text, (size_t)size, problem, certificates, key);
    OPENSSL_cleanse(text, (size_t)size);
    free(text);
    return status;
}

/* The caller frees `certificates`, also after a failure. */
static int read_certificates(gyre__tls_config *config, const char *path, gyre_tls_problem *problem,
                             STACK_OF(X509) * *certificates, EVP_PKEY **key)
{
    *certificates = sk_X509_new_null();
    int status = *certificates ? read_pem(config, path, problem, *certificates, key) : -ENOMEM;
    if (status < 0 || sk_X509_num(*certificates) > 0)
        return status;
    return gyre__tls_complain(problem, -EINVAL, "%s: holds no PEM certificate (no BEGIN CERTIFICATE line); %s", path,
                              binary_hint);
}

time_t gyre__tls_time(const ASN1_TIME *time)
{
    struct tm parts;
    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

int gyre__tls_complain_of_date(gyre_tls_problem *problem, int status, const char *path, const char *event, time_t date)
{
    char text[32];
    strftime(text, sizeof text, "%F %R UTC", gmtime_r(&date, &(struct tm){0}));
    return gyre__tls_complain(problem, status, "%s: the certificate %s on %s", path, event, text);
}

/*
 * At start-up, a certificate that is not valid yet is accepted, since this host's clock may be behind. A renewal
 * rejects it while the old certificate still works. A certificate that is already in use never blocks the renewal of
 * the others.
 */
static int check_dates(gyre__identity *self, const gyre__identity *in_use, const char *path, gyre_tls_problem *problem)
{
    time_t now = time(NULL);
    self->starts = gyre__tls_time(X509_get0_notBefore(self->certificate));
    self->ends = gyre__tls_time(X509_get0_notAfter(self->certificate));
    if (in_use && X509_cmp(in_use->certificate, self->certificate) == 0)
        return 0;
    if (self->ends < now)
        return gyre__tls_complain_of_date(problem, -EINVAL, path, "expired", self->ends);
    if (in_use && self->starts > now && in_use->ends >= now)
        return gyre__tls_complain_of_date(problem, -EINVAL, path, "only becomes valid", self->starts);
    return 0;
}

/* @return The certificate in `chain` that has signed `subject` and lasts longest, or NULL. */
static X509 *find_issuer(const STACK_OF(X509) * chain, X509 *subject)
{
    X509 *best = NULL;
    for (int i = 0; i < sk_X509_num(chain); i++) {
        X509 *one = sk_X509_value(chain, i);
        if (X509_check_issued(one, subject) == X509_V_OK &&
            (!best || ASN1_TIME_compare(X509_get0_notAfter(one), X509_get0_notAfter(best)) > 0))
            best = one;
    }
    return best;
}

/*
 * A renewal must not bring in a chain that clients refuse. A file that has lost the issuer in use is half written. Only
 * the first issuer's date counts, since a chain may end in an expired certificate that newer clients do not need.
 */
static int check_issuer(const gyre__identity *self, const gyre__identity *in_use, const char *path,
                        gyre_tls_problem *problem)
{
    X509 *old = find_issuer(in_use->chain, self->certificate);
    X509 *issuer = find_issuer(self->chain, self->certificate);
    if (!issuer && old && X509_self_signed(old, 0) != 1)
        return gyre__tls_complain(problem, -EINVAL, "%s: the intermediate certificate is missing", path);
    if (!issuer || (old && X509_cmp(old, issuer) == 0))
        return 0;
    time_t ends = gyre__tls_time(X509_get0_notAfter(issuer));
    return ends < time(NULL) ? gyre__tls_complain_of_date(problem, -EINVAL, path, "has an issuer that expired", ends)
                             : 0;
}

/* Takes out the certificate that belongs to the key, and puts each issuer right after what it has signed. */
static void sort_chain(gyre__identity *self)
{
    STACK_OF(X509) *chain = self->chain;
    for (int i = 0; !self->certificate && i < sk_X509_num(chain); i++)
        if (X509_check_private_key(sk_X509_value(chain, i), self->key))
            self->certificate = sk_X509_delete(chain, i);
    X509 *subject = self->certificate;
    for (int place = 0; subject && place < sk_X509_num(chain); place++) {
        for (int i = sk_X509_num(chain); i-- > place;)
            if (X509_cmp(sk_X509_value(chain, i), subject) == 0)
                X509_free(sk_X509_delete(chain, i));
        for (int i = place; i < sk_X509_num(chain); i++) {
            if (X509_check_issued(sk_X509_value(chain, i), subject) == X509_V_OK) {
                sk_X509_insert(chain, sk_X509_delete(chain, i), place);
                break;
            }
        }
        subject = sk_X509_value(chain, place);
    }
}

int gyre__identity_load(gyre__tls_config *config, size_t index, const gyre_tls_context *context,
                        const gyre__tls_config *previous, gyre_tls_problem *problem)
{
    gyre__identity *self = &config->identities[index];
    const char *path = context->paths[2 * index];
    const char *key_path = context->paths[2 * index + 1];
    if (!path)
        return gyre__tls_complain(problem, -EINVAL, "no certificate file is named");
    int status = read_certificates(config, path, problem, &self->chain, key_path ? NULL : &self->key);
    if (status == 0 && key_path)
        status = read_pem(config, key_path, problem, NULL, &self->key);
    if (status < 0)
        return status;
    if (!self->key && !key_path)
        return gyre__tls_complain(problem, -EINVAL,
                                  "%s: holds no PEM private key (BEGIN PRIVATE KEY), and no key file is named", path);
    key_path = key_path ? key_path : path;
    if (!self->key)
        return gyre__tls_complain(problem, -EINVAL, "%s: holds no whole PEM private key (BEGIN PRIVATE KEY); %s",
                                  key_path, binary_hint);
    sort_chain(self);
    if (!self->certificate)
        return gyre__tls_complain(problem, -EINVAL,
                                  "%s: is not the key of the first certificate in %s, or of any other", key_path, path);
    if (!SSL_CTX_use_cert_and_key(config->openssl, self->certificate, self->key, self->chain, 1))
        return gyre__tls_complain(problem, -EINVAL, "%s: cannot be used (%s)", path,
                                  ERR_reason_error_string(ERR_peek_last_error()) ?: "no known cause");
    const gyre__identity *in_use = previous ? &previous->identities[index] : NULL;
    return check_dates(self, in_use, path, problem) ?: in_use ? check_issuer(self, in_use, path, problem) : 0;
}

void gyre__identity_free(gyre__identity *self)
{
    X509_free(self->certificate);
    sk_X509_pop_free(self->chain, X509_free);
    EVP_PKEY_free(self->key);
}

static int trust_all(SSL_CTX *openssl, const STACK_OF(X509) * authorities)
{
    for (int i = 0; i < sk_X509_num(authorities); i++)
        if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(openssl), sk_X509_value(authorities, i)))
            return -ENOMEM;
    return 0;
}

/*
 * Clients choose their certificate by these names. A partial list would mislead them, so the server sends all the names
 * or none.
 */
static int name_authorities(SSL_CTX *openssl, const STACK_OF(X509) * authorities)
{
    int bytes = 0;
    for (int i = 0; i < sk_X509_num(authorities); i++)
        bytes += 2 + i2d_X509_NAME(X509_get_subject_name(sk_X509_value(authorities, i)), NULL);
    for (int i = 0; bytes <= AUTHORITY_NAMES_LIMIT_BYTES && i < sk_X509_num(authorities); i++)
        if (!SSL_CTX_add_client_CA(openssl, sk_X509_value(authorities, i)))
            return -ENOMEM;
    return 0;
}

/* Without PARTIAL_CHAIN, OpenSSL would ignore every certificate in the file that is not self-signed. */
int gyre__trust_load(gyre__tls_config *config, const char *path, bool is_server, gyre_tls_problem *problem)
{
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(config->openssl), X509_V_FLAG_PARTIAL_CHAIN);
    STACK_OF(X509) *authorities = NULL;
    int status = read_certificates(config, path, problem, &authorities, NULL);
    if (status == 0)
        status = trust_all(config->openssl, authorities);
    if (status == 0 && is_server)
        status = name_authorities(config->openssl, authorities);
    sk_X509_pop_free(authorities, X509_free);
    return status;
}

/* Parsing is slow, and most systems have each authority both in their bundle and in a file of its own. */
static int read_hashed_file(const char *path, const char *bundle, STACK_OF(X509) * authorities)
{
    char *text = NULL;
    ssize_t size = read_text(path, &text, NULL);
    int status = size < 0 ? (int)size : 0;
    if (size > 0 && !strstr(bundle, text))
        status = gyre__pem_parse(path, text, (size_t)size, NULL, authorities, NULL);
    free(text);
    return gyre__is_shortage(status) ? status : 0;
}

/* As in OpenSSL, only files that are named after their subject's hash are read, and a bad file is skipped. */
static int read_directories(const char *list, const char *bundle, STACK_OF(X509) * authorities)
{
    int status = 0;
    for (size_t size = 0; status == 0 && *(list += strspn(list, ":")); list += size) {
        size = strcspn(list, ":");
        char pattern[PATH_MAX];
        snprintf(pattern, sizeof pattern, "%.*s/????????.[0-9]*", (int)size, list);
        glob_t found = {0};
        status = glob(pattern, GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE ? -ENOMEM : 0;
        for (size_t i = 0; status == 0 && i < found.gl_pathc; i++)
            status = read_hashed_file(found.gl_pathv[i], bundle, authorities);
        globfree(&found);
    }
    return status;
}

/* An empty file, such as /dev/null, is how a user asks for the directories alone. */
static const char *explain_unused_file(ssize_t size, const STACK_OF(X509) * authorities)
{
    if (size < 0)
        return "the certificate's issuer is not trusted, and the file that SSL_CERT_FILE names is missing or "
               "unreadable";
    if (size > 0 && sk_X509_num(authorities) == 0)
        return "the certificate's issuer is not trusted, and the file that SSL_CERT_FILE names holds no PEM "
               "certificate; convert it if it is DER, PKCS #12 or UTF-16";
    return NULL;
}

/*
 * SSL_CTX_set_default_verify_paths() would leave the directories to be read during handshakes, on a loop. As in
 * OpenSSL, a missing bundle is not an error. A damaged one is an error only if the user has named it.
 */
int gyre__trust_load_system(gyre__tls_config *config, gyre_tls_problem *problem)
{
    const char *named = secure_getenv(X509_get_default_cert_file_env());
    const char *path = named ?: X509_get_default_cert_file();
    const char *directories = secure_getenv(X509_get_default_cert_dir_env()) ?: X509_get_default_cert_dir();
    STACK_OF(X509) *authorities = sk_X509_new_null();
    char *bundle = NULL;
    ssize_t size = authorities ? read_text(path, &bundle, NULL) : -ENOMEM;
    int status = size < 0 ? complain_of_file(problem, (int)size, path)
                          : gyre__pem_parse(path, bundle, (size_t)size, problem, authorities, NULL);
    if (named && *named)
        config->distrust_cause = explain_unused_file(size, authorities);
    if (!gyre__is_shortage(status) && !(named && (status == -EINVAL || status == -EFBIG)))
        status = read_directories(directories, status == 0 && bundle ? bundle : "", authorities);
    if (status == 0)
        status = trust_all(config->openssl, authorities);
    free(bundle);
    sk_X509_pop_free(authorities, X509_free);
    return status;
}

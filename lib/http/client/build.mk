# The client is a library of its own, so that a server links neither OpenSSL nor c-ares.
ADD_ONS += http-client
http-client_FOLDERS := http/client http/client/relay
http-client_HEADERS := http_client
http-client_USES := http dns crypto
http-client_OBJECTS := $(BUILD)/obj/lib/http/chunks.o $(BUILD)/obj/lib/http/path.o $(BUILD)/obj/lib/http/compress/codec.o
http-client_OPTIONAL := libnghttp2 zlib libbrotlidec
http-client_OBJECTS += $(if $(call has,libnghttp2),$(BUILD)/obj/lib/http/h2/session.o)

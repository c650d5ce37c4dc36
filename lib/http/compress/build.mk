http_FOLDERS += http/compress
http_OPTIONAL += zlib libbrotlienc libbrotlidec

# Brotli's pkg-config file leaves out libm. These flags come before Brotli, so the symbol is asked for in advance.
http_STATIC_LIBS += -Wl,-u,log2 -lm

add_family(quantize SOURCES quantize.cu)

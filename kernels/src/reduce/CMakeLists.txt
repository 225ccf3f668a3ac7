add_family(reduce SOURCES reduce.cu)

add_family(swizzle SOURCES swizzle.cu)

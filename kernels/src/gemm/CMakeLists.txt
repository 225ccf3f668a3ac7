add_family(gemm SOURCES gemm.cu tiled.cu VENDOR_LIBRARIES cuda
           FOR sm_90a SOURCES sm90_gemm.cu)

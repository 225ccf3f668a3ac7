add_family(comm
  SOURCES all_reduce.cu exchange.cu communicator.cpp endpoint.cpp
          host/buffer.cpp host/descriptor.cpp host/rounds.cpp
  VENDOR_LIBRARIES cuda
  FOR cpu SOURCES host/cpu.cpp host/no_multicast.cpp
  FOR cuda SOURCES host/gpu.cpp host/cuda.cpp
  FOR hip SOURCES host/gpu.cpp host/hip.cpp host/no_multicast.cpp)

// NVIDIA GPUs: regions come from the driver's virtual memory API, which multicast binds too.
#include <cuda.h>

#include "platform.h"

namespace pk::kernels {
namespace {

constexpr auto by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
using Allocation = CUmemGenericAllocationHandle;

void require(CUresult status, const char* what) {
  if (status == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  throw Error(PK_DRIVER_ERROR, std::string(what) + " failed: " + (text ? text : "unknown error"));
}

CUdeviceptr address(const char* data) { return reinterpret_cast<CUdeviceptr>(data); }

CUmemLocation here() {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device().index;
  return location;
}

Descriptor exported(Allocation allocation) {
  int number = -1;
  require(cuMemExportToShareableHandle(&number, allocation, by_descriptor, 0), "sharing memory");
  return Descriptor(number);
}

Allocation imported(const Descriptor& file) {
  Allocation allocation = 0;
  void* number = reinterpret_cast<void*>(static_cast<intptr_t>(file.number()));
  require(cuMemImportFromShareableHandle(&allocation, number, by_descriptor),
          "importing another rank's memory");
  return allocation;
}

void map(Region& region) {
  CUdeviceptr start = 0;
  require(cuMemAddressReserve(&start, region.bytes, 0, 0, 0), "reserving addresses");
  region.data = reinterpret_cast<char*>(start);
  require(cuMemMap(start, region.bytes, 0, region.owner, 0), "mapping memory");
  region.admit();
}

class Switch final : public Multicast {
 public:
  ~Switch() override {
    if (is_bound_) cuMulticastUnbind(mapping_.owner, device_, 0, mapping_.bytes);
  }

  Descriptor create(int ranks, size_t bytes) override {
    const CUmulticastObjectProp properties{static_cast<unsigned>(ranks), bytes, by_descriptor, 0};
    Allocation created = 0;
    require(cuMulticastCreate(&created, &properties), "creating a multicast object");
    mapping_.owner = created;
    return exported(created);
  }

  void join(const Descriptor& created) override {
    if (!mapping_.owner) mapping_.owner = imported(created);
    require(cuMulticastAddDevice(mapping_.owner, device_), "joining a multicast object");
  }

  char* bind(const Region& region) override {
    mapping_.bytes = region.bytes;
    require(cuMulticastBindMem(mapping_.owner, 0, region.owner, 0, region.bytes, 0),
            "binding memory for multicast");
    is_bound_ = true;
    map(mapping_);
    return mapping_.data;
  }

 private:
  CUdevice device_ = device().index;
  Region mapping_;
  bool is_bound_ = false;
};

}  // namespace

void Region::allocate(size_t at_least) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = by_descriptor;
  properties.location = here();
  size_t page = 0;
  require(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
          "asking for the page size");
  bytes = ceil_div(at_least, page) * page;
  Allocation allocation = 0;
  require(cuMemCreate(&allocation, bytes, &properties, 0), "allocating symmetric memory");
  owner = allocation;
  file = exported(allocation);
  map(*this);
}

void Region::open() {
  owner = imported(file);
  map(*this);
}

void Region::admit() const {
  const CUmemAccessDesc access{here(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  require(cuMemSetAccess(address(data), bytes, &access, 1), "getting peer access to a GPU");
}

Region::~Region() {
  if (data) {
    cuMemUnmap(address(data), bytes);
    cuMemAddressFree(address(data), bytes);
  }
  if (owner) cuMemRelease(owner);
}

std::unique_ptr<Multicast> Multicast::make() {
  int exists = 0;  // A driver that does not know the attribute leaves it so.
  cuDeviceGetAttribute(&exists, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, device().index);
  return exists ? std::make_unique<Switch>() : nullptr;
}

}  // namespace pk::kernels

// Schedules a block's threads, and holds its barrier.
#include "block.h"

#include <bit>
#include <thread>

namespace pk::cpu {
namespace {

using namespace std::chrono_literals;

constexpr unsigned polls_per_turn = 16, polls_per_check = 4096;
constexpr auto patience = 10s;

std::string text(uint3 index) { return concat("(", index.x, ", ", index.y, ", ", index.z, ")"); }

}  // namespace

constinit thread_local Block* Block::running_ = nullptr;

Block& Block::of_this_thread() {
  static thread_local const std::unique_ptr<Block> block(new Block);
  return *block;
}

void Block::run(Launch& launch, uint64_t index) {
  const Grid& grid = launch.grid;
  gridDim = {grid.grid[0], grid.grid[1], grid.grid[2]};
  if (blockDim.x != grid.block[0] || blockDim.y != grid.block[1] || blockDim.z != grid.block[2]) {
    reshape({grid.block[0], grid.block[1], grid.block[2]});
  }
  const uint64_t row = index / grid.grid[0];
  blockIdx = {unsigned(index % grid.grid[0]), unsigned(row % grid.grid[1]),
              unsigned(row / grid.grid[1])};

  launch_ = &launch;
  index_ = index;
  warp_shift_ = std::countr_zero(unsigned(grid.warp_size));
  alive_ = launch.threads;
  started_ = at_barrier_ = votes_ = for_grid_ = fibres_used_ = alive_when_checked_ = 0;
  idle_.clear();
  for (FibreQueue* queue : {&ready_, &polling_, &barrier_}) queue->clear();
  for (unsigned first = 0; first < alive_; first += grid.warp_size) {
    Warp& warp = warp_of(first);
    warp.alive = ~uint64_t{0} >> (64 - std::min<unsigned>(grid.warp_size, alive_ - first));
    warp.masked = warp.unmasked = warp.at_barrier = warp.has_site = 0;
  }

  current_ = next_fibre();
  running_ = this;
  const Extent host = announce(current_->stack.extent());
  pk_cpu_switch(&host_context_, current_->context);
  announce(host);
  running_ = nullptr;
}

void Block::reshape(dim3 shape) {
  blockDim = shape;
  uint3* index = indices_;
  for (unsigned z = 0; z < shape.z; ++z) {
    for (unsigned y = 0; y < shape.y; ++y) {
      for (unsigned x = 0; x < shape.x; ++x) *index++ = {x, y, z};
    }
  }
}

/// The body of every fibre: start threads for as long as no waiting one can go on.
void Block::work() {
  Block& block = *running_;
  Fibre& self = *block.current_;
  const Launch& launch = *block.launch_;
  std::string thrown;
  try {
    do {
      self.rank = block.started_++;
      *block.thread_index_ = block.indices_[self.rank];
      launch.thread(launch.params);
      block.exit_thread(self.rank);
    } while (block.started_ < launch.threads && block.ready_.empty());

    if (block.alive_ == 0) pk_cpu_switch(&self.context, block.host_context_);
    Fibre* next = block.next_fibre();
    block.idle_.push_back(&self);
    block.current_ = next;
    announce(next->stack.extent());
    pk_cpu_switch(&self.context, next->context);
  } catch (const std::exception& error) {
    thrown = error.what();
  } catch (...) {
    thrown = "the kernel threw an exception";
  }
  block.fail(std::move(thrown));  // outside the handler, which has to end before the fibre does
}

/// Nobody waits for a thread that has gone.
inline void Block::exit_thread(unsigned rank) {
  Warp& warp = warp_of(rank);
  warp.alive &= ~(uint64_t{1} << lane_of(rank));
  --alive_;
  if (!(warp.masked | warp.unmasked | at_barrier_)) [[likely]]
    return;
  for (uint64_t rest = warp.masked; rest; rest &= (rest - 1) & warp.masked) {
    release_masked(warp, std::countr_zero(rest));
  }
  if (warp.unmasked) release_unmasked(warp);
  if (at_barrier_ && at_barrier_ == alive_) open_barrier();
}

Fibre* Block::next_fibre() {
  if (!ready_.empty()) [[likely]]
    return ready_.pop();
  if (started_ == launch_->threads) {
    if (polling_.empty()) report_deadlock();
    return polling_.pop();
  }
  Fibre* fibre;
  if (idle_.empty()) {
    if (fibres_used_ == fibres_.size()) fibres_.push_back(std::make_unique<Fibre>(fibres_used_));
    fibre = fibres_[fibres_used_++].get();
  } else {
    fibre = idle_.back();
    idle_.pop_back();
  }
  fibre->context = fibre->stack.start(work);
  return fibre;
}

/// Runs other threads until this one is next in a queue.
void Block::suspend() {
  Fibre& self = *current_;
  if (!self.stack.holds(__builtin_frame_address(0))) fail("the thread overflowed its stack");
  current_ = next_fibre();
  if (current_ == &self) return;
  announce(current_->stack.extent());
  pk_cpu_switch(&self.context, current_->context);
  *thread_index_ = indices_[self.rank];
}

/// GPUs let whole warps meet at different barriers, but AMD's cannot split a warp between two.
unsigned Block::sync(Site site, bool vote) {
  Warp& warp = warp_of(current_->rank);
  if (warp.at_barrier && !for_grid_ && position(site) != position(warp.barrier)) {
    fail(concat("divergent barrier: lanes of one warp wait at ", text(warp.barrier), " and at ",
                text(site)));
  }
  warp.barrier = site;
  votes_ += vote;
  wait_at_barrier(warp);
  return tally_;
}

void Block::sync_grid() {
  ++for_grid_;
  wait_at_barrier(warp_of(current_->rank));
}

void Block::wait_at_barrier(Warp& warp) {
  warp.at_barrier |= uint64_t{1} << lane_of(current_->rank);
  barrier_.push(current_);
  if (++at_barrier_ == alive_) {
    open_barrier();
  } else if (warp.unmasked) {
    release_unmasked(warp);
  }
  suspend();
}

void Block::open_barrier() {
  if (for_grid_) {
    if (!launch_->grid.cooperative) fail("pk::grid_sync needs a launch with .cooperative = true");
    if (for_grid_ != at_barrier_) fail("deadlock: only part of the block is at pk::grid_sync");
    if (!launch_->meet()) fail("deadlock: another block ended without reaching pk::grid_sync");
  }
  tally_ = votes_;
  at_barrier_ = votes_ = for_grid_ = 0;
  for (unsigned first = 0; first < launch_->threads; first += 1u << warp_shift_) {
    warp_of(first).at_barrier = 0;
  }
  while (!barrier_.empty()) ready_.push(barrier_.pop());
}

void Block::poll() {
  if (++polls_ % polls_per_turn) return;
  if (polls_ % polls_per_check == 0) check_progress();
  release_active_masks(warp_of(current_->rank));
  polling_.push(current_);
  suspend();
}

/// Gives the core to whoever this block is waiting for, and notices a wait that cannot end.
void Block::check_progress() {
  if (launch_->failed()) fail("stopped");
  const Clock::time_point now = Clock::now();
  if (alive_when_checked_ != alive_) {
    alive_when_checked_ = alive_;
    stalled_since_ = now;
  } else if (now - stalled_since_ < 20ms) {
    std::this_thread::yield();
  } else if (now - stalled_since_ < patience || launch_->grid.cooperative ||
             index_ + 1 == launch_->blocks) {
    std::this_thread::sleep_for(20us);
  } else {
    fail(
        "deadlock: the block has polled memory for 10 s. Blocks that wait for later ones need "
        "a launch with .cooperative = true");
  }
}

void Block::fail(std::string what) {
  launch_->fail(
      concat("block ", text(blockIdx), ", thread ", text(indices_[current_->rank]), ": ", what));
  std::string().swap(what);  // no destructor runs on an abandoned fibre
  pk_cpu_switch(&current_->context, host_context_);
  __builtin_unreachable();
}

}  // namespace pk::cpu

// Decides when a warp's lanes have met for a shuffle, a ballot or the like.
#include <bit>
#include <cstdio>
#include <cstring>

#include "block.h"

namespace pk::cpu {
namespace {

std::string hex(uint64_t mask) {
  char text[20];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(mask));
  return text;
}

bool same_function(Site a, Site b) {
  return a.function_name() == b.function_name() ||
         std::strcmp(a.function_name(), b.function_name()) == 0;
}

/// Whether a lane has come round a loop since its last call without a mask.
bool went_back(const Warp::Wait& wait) {
  return same_function(wait.previous, wait.site) && position(wait.site) <= position(wait.previous);
}

}  // namespace

uint64_t Block::exchange(uint64_t mask, Combine combine, uint64_t value, int source) {
  Warp& warp = warp_of(current_->rank);
  const int lane = lane_of(current_->rank);
  if (!(mask >> lane & 1)) {
    fail(concat("lane ", lane, " is not in its own mask ", hex(mask), "; warps have ",
                1 << warp_shift_, " lanes here, and pk::all_lanes names them all"));
  }
  warp.lanes[lane] = {value, source, 0};
  Warp::Wait& wait = warp.waits[lane];
  wait.fibre = current_, wait.combine = combine, wait.mask = mask;
  warp.masked |= uint64_t{1} << lane;
  if (!release_masked(warp, lane) && warp.unmasked) release_unmasked(warp);
  suspend();
  return warp.lanes[lane].result;
}

uint64_t Block::exchange(Site site, Combine combine, uint64_t value, int source) {
  Warp& warp = warp_of(current_->rank);
  const int lane = lane_of(current_->rank);
  warp.lanes[lane] = {value, source, 0};
  Warp::Wait& wait = warp.waits[lane];
  wait = {current_, combine, 0, site, warp.has_site >> lane & 1 ? wait.site : Site()};
  warp.has_site |= uint64_t{1} << lane;
  warp.unmasked |= uint64_t{1} << lane;
  release_unmasked(warp);
  suspend();
  return warp.lanes[lane].result;
}

/// Releases the lanes that `lane` names, if all that are alive wait for the same thing.
bool Block::release_masked(Warp& warp, int lane) {
  const Warp::Wait& wait = warp.waits[lane];
  const uint64_t group = wait.mask & warp.alive;
  if (group & ~warp.masked) return false;
  for (const int other : Lanes{group}) {
    const Warp::Wait& theirs = warp.waits[other];
    if ((theirs.mask & warp.alive) != group || theirs.combine != wait.combine) return false;
  }
  release(warp, group, wait.combine);
  return true;
}

/// A call without a mask involves the lanes that reach it, which is known once no lane can run.
/// Lanes that wait at a later call expect to be joined there, so the earliest call goes first.
void Block::release_unmasked(Warp& warp) {
  if (warp.alive & ~(warp.masked | warp.unmasked | warp.at_barrier)) return;
  const Warp::Wait* first = &warp.waits[std::countr_zero(warp.unmasked)];
  uint64_t group = 0;
  for (const int lane : Lanes{warp.unmasked}) {
    const Warp::Wait& wait = warp.waits[lane];
    const bool comparable = same_function(wait.site, first->site);
    if (comparable && position(wait.site) == position(first->site)) {
      group |= uint64_t{1} << lane;
    } else if (wait.combine == active_mask || first->combine == active_mask) {
      return release_active_masks(warp);
    } else if (!comparable || went_back(wait) != went_back(*first)) {
      fail(concat(
          "lanes of one warp wait at ", text(first->site), " and at ", text(wait.site),
          ", and only a GPU compiler knows which goes first; use the _sync forms, with masks"));
    } else if (position(wait.site) < position(first->site)) {
      first = &wait;
      group = uint64_t{1} << lane;
    }
  }
  release(warp, group, first->combine);
}

/// __activemask promises no convergence, so its callers may go on with whoever is at their call.
void Block::release_active_masks(Warp& warp) {
  for (const int lane : Lanes{warp.unmasked}) {
    const Warp::Wait& wait = warp.waits[lane];
    if (wait.combine != active_mask || !(warp.unmasked >> lane & 1)) continue;
    uint64_t group = 0;
    for (const int other : Lanes{warp.unmasked}) {
      const Site site = warp.waits[other].site;
      const bool same = position(site) == position(wait.site) && same_function(site, wait.site);
      group |= uint64_t{same} << other;
    }
    release(warp, group, active_mask);
  }
}

void Block::release(Warp& warp, uint64_t group, Combine combine) {
  combine(warp.lanes, group);
  warp.masked &= ~group;
  warp.unmasked &= ~group;
  for (const int lane : Lanes{group}) ready_.push(warp.waits[lane].fibre);
}

void Block::report_deadlock() {
  // A barrier alone always opens, so some lane waits for a mask.
  const Warp* warp = warps_;
  while (!warp->masked) ++warp;
  const Warp::Wait& wait = warp->waits[std::countr_zero(warp->masked)];
  const uint64_t absent = wait.mask & warp->at_barrier;
  current_ = wait.fibre;
  fail(concat("deadlock: the thread waits for the lanes ", hex(wait.mask & warp->alive),
              " of its warp, but ",
              absent ? concat("the lanes ", hex(absent), " wait at __syncthreads")
                     : "some of them wait with another mask or in another kind of call"));
}

void active_mask(Lane* lanes, uint64_t group) {
  for (const int lane : Lanes{group}) lanes[lane].result = group;
}

}  // namespace pk::cpu

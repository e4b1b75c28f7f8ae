#include "core/keyed_draws.h"

#include <atomic>
#include <utility>

namespace trainer {
namespace {

std::atomic<uint64_t> chosen_seed = 0;
thread_local KeyedDraws* current_draws = nullptr;

}  // namespace

uint64_t global_seed() { return chosen_seed; }
void set_global_seed(uint64_t seed) { chosen_seed = seed; }

KeyedDraws::KeyedDraws(uint64_t key) : key_(key), outer_(std::exchange(current_draws, this)) {}
KeyedDraws::~KeyedDraws() { current_draws = outer_; }
KeyedDraws* KeyedDraws::current() { return current_draws; }

}  // namespace trainer

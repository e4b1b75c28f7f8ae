#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dist/communicator.h"

// What the processes that an MPI launcher started say to each other between steps. Each call is a round that all of
// them join with the same `purpose`, such as "the end of an epoch". Otherwise all throw a ReplicaError that says where
// each one was, and the next round can begin. With one process there is no round, and MPI is not loaded.

namespace trainer::processes {

/// Every process's `mine`, by rank.
std::vector<std::string> share(std::string_view purpose, std::string_view mine, Seconds time_limit);

/// Overwrites `bytes`, which are as many in every process, with those of rank 0.
void broadcast(std::string_view purpose, std::span<std::byte> bytes, Seconds time_limit);

/// Joins the next round, whatever its purpose, and makes the others throw `reason` with this rank's number.
void report_failure(const std::string& reason, Seconds time_limit) noexcept;

/// Thrown by a round that failed in every process, which therefore needs no `report_failure`.
class RoundFailed : public ReplicaError {
  using ReplicaError::ReplicaError;
};

}  // namespace trainer::processes

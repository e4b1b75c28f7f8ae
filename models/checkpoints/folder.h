#pragma once

#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "models/checkpoints/state_arrays.h"

namespace trainer {

/// The checkpoints of one run, which has the folder to itself for as long as this exists and its process lives.
class CheckpointFolder {
 public:
  /// Makes the folder if need be. Throws a FileError if another run has it.
  CheckpointFolder(std::string path, int64_t keep);

  struct Found {
    std::string path;
    std::string bytes;
  };
  /// The latest that is whole. Later ones are set aside, each with a warning. Throws if all are damaged.
  std::optional<Found> latest() const;
  /// Older ones beyond `keep` go only once it is on the disk.
  void add(int64_t step, const StateArrays& state) const;

 private:
  void lock();
  /// Paths by step.
  std::map<int64_t, std::string> list() const;

  std::string path_;
  int64_t keep_;
  std::unique_ptr<FILE, int (*)(FILE*)> lock_{nullptr, std::fclose};
};

}  // namespace trainer

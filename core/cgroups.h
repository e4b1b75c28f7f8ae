#pragma once

#include <string>
#include <vector>

namespace trainer {

struct Cgroup {
  std::string folder;
  bool unified;  ///< Of version 2.
};

/// This process's control groups for `controller`, such as "cpu", with their ancestors, whose limits bind it too.
/// `root` is put before the paths of /proc and /sys.
std::vector<Cgroup> own_cgroups(const std::string& controller, const std::string& root);

}  // namespace trainer

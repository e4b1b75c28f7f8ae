#include "core/cgroups.h"

#include <fstream>

namespace trainer {

std::vector<Cgroup> own_cgroups(const std::string& controller, const std::string& root) {
  std::vector<Cgroup> found;
  const std::string unified_mount = root + "/sys/fs/cgroup";
  const std::string own_mount = unified_mount + "/" + controller;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(std::getline(std::getline(groups, id, ':'), controllers, ':'), path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    const std::string& mount = unified ? unified_mount : own_mount;
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      found.push_back({mount + path, unified});
    }
  }
  return found;
}

}  // namespace trainer

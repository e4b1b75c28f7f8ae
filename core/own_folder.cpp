#include "core/own_folder.h"

#include <dlfcn.h>

namespace trainer {
namespace {

// Found while the library loads, because the loader's path may be relative to a directory that the program then leaves.
const std::filesystem::path* const kFolderAtStart = &own_folder();

}  // namespace

const std::filesystem::path& own_folder() {
  namespace fs = std::filesystem;
  static const auto* const folder = [] {
    Dl_info library{};
    std::error_code ignored;
    const bool found = dladdr(&kFolderAtStart, &library) != 0 && library.dli_fname != nullptr;
    return new fs::path(fs::absolute(found ? library.dli_fname : "", ignored).parent_path());
  }();
  return *folder;
}

}  // namespace trainer

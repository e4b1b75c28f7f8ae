#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

namespace {

namespace fs = std::filesystem;

const fs::path kRoot = TRAINER_SOURCE_DIR;

/// What each module may include beside itself.
const std::map<std::string, std::set<std::string>> kAllowed{{"core", {}},
                                                            {"ops", {"core"}},
                                                            {"data", {"core"}},
                                                            {"dist", {"core", "ops"}},
                                                            {"models", {"core", "ops", "dist", "data"}},
                                                            {"cuda", {"core", "ops", "dist"}}};

/// The module that a header belongs to, or nothing if it is another library's.
std::string module_of(const std::string& header) {
  for (const auto& [module, allowed] : kAllowed) {
    if (header.starts_with(module + "/") || fs::exists(kRoot / module / "include" / header)) return module;
  }
  return fs::exists(kRoot / header) ? header.substr(0, header.find('/')) : "";
}

TEST(Includes, FollowTheArrowsAndKeepPublicHeadersLight) {
  int includes = 0;
  for (const auto& [module, allowed] : kAllowed) {
    if (!fs::exists(kRoot / module)) continue;
    for (const fs::path& file : fs::recursive_directory_iterator(kRoot / module)) {
      const bool is_public = file.string().starts_with((kRoot / module / "include").string());
      std::ifstream text(file);
      for (std::string line; fs::is_regular_file(file) && std::getline(text, line);) {
        if (!line.starts_with("#include ")) continue;
        ++includes;
        const std::string header = line.substr(10, line.find_first_of("\">", 10) - 10);
        const std::string owner = module_of(header);
        const bool emulator = module == "cuda" && header.starts_with("tests/emulator/");
        EXPECT_TRUE(owner.empty() || owner == module || allowed.contains(owner) || emulator) << file << ": " << line;
        const bool standard = header.find_first_of("./") == std::string::npos;
        EXPECT_TRUE(!is_public || standard || header.starts_with("trainer/")) << file << ": " << line;
      }
    }
  }
  EXPECT_GT(includes, 100);
}

}  // namespace

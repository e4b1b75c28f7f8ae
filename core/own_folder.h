#pragma once

#include <filesystem>

namespace trainer {

/// Where libtrainer lies, and with it the modules that it opens on demand.
const std::filesystem::path& own_folder();

}  // namespace trainer

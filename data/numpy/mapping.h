#pragma once

#include <memory>
#include <string>

#include "core/storage.h"
#include "data/numpy/source.h"

namespace trainer::numpy {

/// The file from `offset` on, mapped, as a storage that behaves like a private copy: it may be written to, and the file
/// may be overwritten, cut short or removed. Null where the system cannot promise that. Errors begin with `name`.
std::shared_ptr<Storage> map_file(std::shared_ptr<const FileSource> file, int64_t offset, const std::string& name);

}  // namespace trainer::numpy

#pragma once

#include "models/checkpoints/state_arrays.h"
#include "trainer/config.h"

// One checkpoint: a safetensors file whose last array is a checksum of all before it. The caller adds the path to an
// error.

namespace trainer {

/// The file appears only once it is whole and on the disk.
void write_checkpoint(const std::string& path, const StateArrays& state);

/// Throws a FileError if a file's bytes are not those that were written, whatever the format's version.
void verify_checkpoint(std::string_view file);

/// Throws a FileError for another format or a later version. The arrays view `bytes`, and take none of the memory
/// under a limit.
StateArrays decode_checkpoint(std::span<char> bytes);

/// By a safetensors file's metadata.
bool is_checkpoint(const Config& metadata);

}  // namespace trainer

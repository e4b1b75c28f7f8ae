#pragma once

#include "models/checkpoints/state_arrays.h"
#include "trainer/config.h"

// One checkpoint: a safetensors file whose last array is a checksum of all before it. The caller adds the path to an
// error.

namespace trainer {

/// The file appears only once it is whole and on the disk.
void write_checkpoint(const std::string& path, const StateArrays& state);

/// The file's bytes. Throws a FileError if they are not those that were written, whatever the format's version.
std::string verified_checkpoint(const std::string& path);

/// Throws a FileError for another format or a later version.
StateArrays decode_checkpoint(std::string_view bytes);

/// By a safetensors file's metadata.
bool is_checkpoint(const Config& metadata);

}  // namespace trainer

#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "data/numpy/source.h"

namespace trainer::hdf5 {

/// Throws a FileError if a size or an address in a model file's structure is impossible. Keras writes HDF5's original
/// format, which has no checksums, and on one wrong byte the library can crash or loop. Structures of the later formats
/// have checksums, and are left to the library.
void check_structure(std::span<const std::byte> image);
void check_structure(const std::string& path);

/// The same for the header of one object in any file, whatever it holds. Its addresses count from the byte `base`.
/// For an array in chunks whose header has no checksum it returns the bytes of a stored record, and otherwise 0.
uint64_t check_header(const numpy::FileSource& file, uint64_t base, uint64_t address);
/// That of the root group, which the library reads as it opens the file.
void check_root_header(const numpy::FileSource& file);

}  // namespace trainer::hdf5

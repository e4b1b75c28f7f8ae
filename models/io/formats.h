#pragma once

#include "core/awake_clock.h"
#include "data/atomic_file.h"
#include "models/io/hdf5.h"
#include "models/io/weights.h"
#include "trainer/files.h"

// Each kind of file. The caller adds the path to an error.

namespace trainer {

/// "keras_version" and "backend", as a file gives them.
FileOrigin origin_of(const std::string& version, const std::string& backend = {});

/// A model with weights of zero, compiled if `settings` has anything in it. Throws a FileError that lists every
/// problem, or if the weights would be much larger than all that is in `store`.
Model build_model(Config object, Config settings, const FileOrigin& origin, const ArrayStore& store, LayerOrder& order);

/// Throws a FileError that lists them, if there are any.
void report(Problems problems, std::string_view advice = {});

/// Throws if a .keras file cannot hold the model.
Config keras_config(const Model& model);
void save_keras(const Model& model, AtomicFile& file);
Model load_keras(const std::string& path, const LoadOptions& options);
void load_keras_weights(const Model& model, const std::string& path);

/// As a .keras file holds it.
std::string vocabulary_json(const Vocabulary& vocabulary);
Vocabulary read_vocabulary(const Config& config);

void save_h5_weights(const Model& model, AtomicFile& file);
void load_h5_weights(const Model& model, const Hdf5File& file);

Model load_legacy(const Hdf5File& file, const LoadOptions& options);
bool is_legacy(const Hdf5File& file);
void load_legacy_weights(const Model& model, const Hdf5File& file);

void save_safetensors(const Model& model, AtomicFile& file);
void load_safetensors(const Model& model, const std::string& path);

/// Throws a UsageError unless `save`, or `save_weights`, writes files that end as `path` does.
void check_ending(const std::string& path, bool weights_only);
/// In rank 0, for which the others wait up to `time_limit`.
void save_model(const Model& model, const std::string& path, bool weights_only, Seconds time_limit);

}  // namespace trainer

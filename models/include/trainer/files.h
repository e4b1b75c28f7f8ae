#pragma once

#include <optional>
#include <string>

#include "trainer/callbacks.h"
#include "trainer/model.h"
#include "trainer/vocabulary.h"

namespace trainer {

struct LoadOptions {
  /// Restores the optimizer with its state, the loss and the metrics, if the file has them.
  bool compile = true;
  /// Otherwise the file's optimizer is not read, and a new RMSprop stands in for it.
  bool optimizer = true;
  /// Dropout and shuffling go on as they would have in the saved model. Otherwise they follow `set_seed`.
  bool random_state = true;
};

/// Opens a .keras file, or an .h5 model of Keras 2 or 3. Throws a FileError that names all that is not supported. Your
/// own layers need `register_layer` first.
Model load_model(const std::string& path, const LoadOptions& options = {});

/// Keeps the ids of the training data's categories with the model, and in every .keras file that it is saved to.
/// Throws a UsageError if no such file could hold them.
void set_vocabulary(const Model& model, const Vocabulary& vocabulary);
/// What was set or loaded, to give to `load_csv`. Nothing if the model has none.
std::optional<Vocabulary> vocabulary_of(const Model& model);

struct ModelCheckpointOptions {
  std::string monitor = "val_loss";
  /// Reports each save on stderr.
  bool verbose = false;
  bool save_best_only = false;
  bool save_weights_only = false;
  MonitorMode mode = MonitorMode::Auto;
  /// Saves after every so many steps, and not after each epoch.
  std::optional<int64_t> save_freq = {};
  /// With `save_best_only`, the first value to beat.
  std::optional<double> initial_value_threshold = {};
};
/// `path` may hold fields such as {epoch:02d} and {val_loss:.2f}, and with `save_freq` {batch}. Its folders are made.
std::shared_ptr<Callback> ModelCheckpoint(const std::string& path, const ModelCheckpointOptions& options = {});

}  // namespace trainer

#pragma once

#include <functional>
#include <optional>

#include "core/recorder.h"
#include "trainer/layer.h"

namespace trainer {

/// A node of a model's graph.
struct LayerCall {
  struct Output {
    Shape shape;
    DType dtype;
    std::optional<Shape> mask;
  };

  std::optional<Layer> layer;  ///< Absent for an input.
  Symbols inputs;
  std::string name;
  std::vector<Output> outputs;
};

/// What the library does to a definition around the functions that a kind of layer overrides.
class LayerRunner {
 public:
  /// Such as "Dense 'dense_1'", from `intern`.
  static const char* subject(const LayerDefinition& layer) { return layer.subject_; }
  /// Sets what a file says of a definition that has no handle yet.
  static void restore(LayerDefinition& layer, const std::string& name, bool trainable);
  /// Leaves the layers within it as they are.
  static void set_own_trainable(LayerDefinition& layer, bool trainable) { layer.trainable_ = trainable; }
  static bool is_built(const LayerDefinition& layer) { return layer.built_; }
  static void build_once(LayerDefinition& layer, const std::vector<Shape>& inputs);
  /// `call`, with masks, activity penalties and errors that name the layer.
  static Tensors run(const LayerDefinition& layer, TensorList inputs, const CallOptions& options);
};

/// While it exists, layers in this thread may make only so many elements of weights, so that a file's config cannot
/// take much more memory than the file fills.
class WeightBudget {
 public:
  explicit WeightBudget(int64_t elements);
  ~WeightBudget();
  WeightBudget(const WeightBudget&) = delete;
  WeightBudget& operator=(const WeightBudget&) = delete;

  /// Throws a FileError if there is a budget and this goes beyond it.
  static void spend(const Shape& shape);

 private:
  double left_;
  WeightBudget* outer_;
};

/// A constant of this type registers one of the library's kinds of layer.
struct BuiltInKind {
  BuiltInKind(std::string_view kind, std::function<std::shared_ptr<LayerDefinition>()> make);
};

/// "lstm", then "lstm_1" and so on, for the kind "LSTM".
std::string unique_name(std::string_view kind);

/// The layer and all within it, each once, outer ones first.
std::vector<LayerDefinition*> all_layers(const Layer& layer);

/// Calls a regulariser or a schedule. The user's own keeps the step from being replayed, unless it declares otherwise.
template <class Role>
Tensor call_recipe(const Recipe<Tensor, Role>& recipe, const Tensor& argument) {
  if (!recipe.replayable()) Recorder::forbid_replay();
  return recipe(argument);
}

/// Holds back `update_variable` in this thread until `commit`. Without that call, the updates are lost.
class DeferredUpdates {
 public:
  DeferredUpdates();
  ~DeferredUpdates();
  DeferredUpdates(const DeferredUpdates&) = delete;
  DeferredUpdates& operator=(const DeferredUpdates&) = delete;

  static bool active();

  const Tensors& variables() const { return variables_; }
  const Tensors& values() const { return values_; }
  void commit() const;

 private:
  friend class LayerDefinition;
  Tensors variables_;
  Tensors values_;
  DeferredUpdates* outer_;
};

}  // namespace trainer

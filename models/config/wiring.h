#pragma once

#include "core/function_ref.h"
#include "models/config/masks.h"
#include "models/config/model_config.h"

namespace trainer {

/// An output of one of a layer's calls, as a file names it.
struct Address {
  std::string layer;
  int64_t call;
  int64_t index;
};

/// Adds the tensors in `value` to `addresses`, in Keras's order, and returns their nesting. With `nulls`, a null counts
/// as an absent tensor. Throws a FileError if there is anything else in it.
Config flatten(const Config& value, std::vector<std::optional<Address>>& addresses, bool nulls = false);

/// Makes a graph's calls, from the "inbound_nodes" of a file.
class Wiring {
 public:
  Wiring(const FileOrigin& origin, bool nested, Problems& problems)
      : origin_(origin), masks_(nested), problems_(problems) {}

  void add_input(const std::string& name, const Symbol& input);
  /// `layer` is absent if it could not be read. Its calls are still checked. `object` must outlive this.
  void add_layer(const Config& object, const std::optional<Layer>& layer);
  void add_operation(const Config& object);

  /// Calls the layers, each time after `before_call`, and returns the graph.
  std::shared_ptr<LoadedGraph> connect(const Config& options,
                                       FunctionRef<void(const Layer&, const Symbols&)> before_call);

 private:
  struct Call {
    std::optional<Layer> layer;
    std::vector<std::optional<Address>> inputs = {};
    std::vector<std::optional<Address>> masks = {};
    bool keeps_mask = false;
    Symbols outputs = {};
    const Config* object = nullptr;
    bool is_waiting = false;
  };
  struct Entry {
    std::vector<Call> calls;
    /// The number of its first call, which depends on the version of Keras and on other models that share the layer.
    int64_t first = INT64_MAX;
  };

  Entry& new_entry(const std::string& name);
  Entry& entry_at(const Address& address);
  Call& call_at(const Address& address);
  Symbol symbol_at(const Address& address);
  void read_keywords(const Config& keywords, Call& call, Fields& fields) const;
  void make_calls(const Address& output, FunctionRef<void(const Layer&, const Symbols&)> before_call);
  void make_call(Call& call, Symbols inputs);
  Symbol with_keras2_mask(const Symbol& merged);

  const FileOrigin& origin_;
  Masks masks_;
  Problems& problems_;
  std::map<std::string, Entry> entries_;
};

}  // namespace trainer

#include "commands.h"

#include <trainer/process.h>
#include <trainer/trainer.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <tuple>

#include "output.h"
#include "sources.h"

using namespace trainer;

namespace {

template <class Result>
std::optional<Result> named(Result (*find)(std::string_view), const std::string& name) {
  try {
    return name.empty() ? std::nullopt : std::optional(find(name));
  } catch (const UsageError& error) {
    throw WrongUsage(error.what());
  }
}

void distribute(const Model& model, const Arguments& arguments) {
  if (!arguments.replicas && process_count() == 1) return;
  const MirroredStrategy strategy = arguments.replicas ? MirroredStrategy(*arguments.replicas) : MirroredStrategy();
  for (const Device device : strategy.devices()) set_memory_limit(arguments.memory_limit, device);
  model.distribute(strategy);
}

/// With the file's optimizer, loss and metrics, but for those that the command line replaces.
Model compiled_model(const Arguments& arguments, bool trains) {
  const std::optional<Optimizer> optimizer = named(optimizer_named, arguments.optimizer);
  const std::optional<Loss> loss = named(loss_named, arguments.loss);
  Model model = [&] {
    try {
      return load_model(arguments.model, {.optimizer = trains && !optimizer, .random_state = !arguments.seed});
    } catch (const FileError& error) {
      if (!loss || (trains && !optimizer)) throw;
      Model bare = load_model(arguments.model, {.compile = false, .random_state = !arguments.seed});
      note(std::string("warning: going on without the file's metrics. ") + error.what());
      return bare;
    }
  }();

  const CompileOptions* saved = model.compile_options();
  if (saved == nullptr && !loss) throw WrongUsage(arguments.model + " has no loss. Give --loss.");
  CompileOptions options = saved != nullptr ? *saved : CompileOptions{.loss = *loss};
  if (loss) options.loss = *loss;
  if (optimizer) options.optimizer = *optimizer;
  try {
    if (arguments.learning_rate) options.optimizer.set_learning_rate(*arguments.learning_rate);
  } catch (const UsageError& error) {
    throw WrongUsage(std::string("--learning-rate: ") + error.what());
  }
  model.compile(options);
  distribute(model, arguments);
  return model;
}

/// Which files a folder or a name stands for is known only once the data is open.
Data read_spared_data(const Request& request) {
  const Arguments& arguments = request.arguments;
  Data data = read_data(request);
  const Paths outs =
      arguments.command == "predict" ? prediction_paths(arguments.out, request.model) : Paths{arguments.out};
  for (const std::string& out : outs) check_spares("--out", out, data.files);
  check_spares("--history", arguments.history, data.files);
  check_spares("--profile", arguments.profile, data.files);
  return data;
}

Data read_main_data(const Arguments& arguments, const Model& model) {
  return read_spared_data({"--data", arguments.data, arguments, model, vocabulary_of(model)});
}

Dataset with_workers(const Dataset& dataset, const Arguments& arguments) {
  return dataset.prefetch({.workers = arguments.workers});
}

/// Runs `action`, and adds to an error about a row where that row came from.
template <class Action>
auto naming_rows(const Data& data, const Data& validation, const Action& action) {
  try {
    return action();
  } catch (DataError& error) {
    const bool in_validation = std::string_view(error.what()).find("validation") != std::string_view::npos;
    if (const auto& origin_of = (in_validation ? validation : data).origin_of)
      error.add_context(origin_of(error.row()));
    throw;
  }
}

/// Only the memory for training depends on the file's optimizer and loss.
Model model_to_summarise(const Arguments& arguments) {
  try {
    if (arguments.has_batch_size) return load_model(arguments.model);
  } catch (const FileError&) {
    // If the layers are at fault too, loading them alone says so.
  }
  return load_model(arguments.model, {.compile = false});
}

void run_summary(const Arguments& arguments) {
  const Model model = model_to_summarise(arguments);
  model.summary();
  const Vocabulary vocabulary = vocabulary_of(model).value_or(Vocabulary());
  for (const auto& [name, categories] : vocabulary.categories)
    print_result("Categories of " + name + ", from id 0: " + joined(categories));
  if (!vocabulary.inputs.empty()) print_result("Input columns: " + joined(vocabulary.inputs));
  if (!arguments.has_batch_size) return;
  distribute(model, arguments);
  const MemoryReport report = model.memory_report(arguments.batch_size);
  if (process_rank() == 0) std::cout << '\n' << report;
}

void run_predict(const Arguments& arguments) {
  if (!arguments.out.ends_with(".npy") && !arguments.out.ends_with(".csv"))
    throw WrongUsage("--out must end in .npy or .csv");
  const Model model = load_model(arguments.model, {.compile = false});
  const Paths paths = prediction_paths(arguments.out, model);
  for (const std::string& path : paths) check_output("--out", path, data_paths(arguments, {arguments.model}));
  distribute(model, arguments);
  const Data data = read_main_data(arguments, model);
  const PredictOptions options{.batch_size = arguments.batch_size};
  const Tensors outputs = naming_rows(data, {}, [&] {
    return data.dataset ? model.predict_outputs(with_workers(*data.dataset, arguments), options)
                        : model.predict_outputs(data.tensors.inputs, options);
  });
  write_predictions(paths, model, outputs, data.origins);
}

void run_evaluate(const Arguments& arguments) {
  const Model model = compiled_model(arguments, false);
  const Data data = read_main_data(arguments, model);
  const EvaluateOptions options{.batch_size = arguments.batch_size};
  const Logs logs = naming_rows(data, {}, [&] {
    return data.dataset ? model.evaluate(with_workers(*data.dataset, arguments), options)
                        : model.evaluate(data.tensors.inputs, data.tensors.labels, options);
  });
  print_result(arguments.json ? to_json(logs) : to_string(logs));
  if (!std::isfinite(logs["loss"])) throw NonFiniteError("the loss is not finite");
}

/// A header that is not UTF-8 is no reason to refuse a table of numbers.
void keep_vocabulary(const Model& model, Vocabulary vocabulary) {
  try {
    set_vocabulary(model, vocabulary);
  } catch (const UsageError&) {
    vocabulary.inputs.clear();
    set_vocabulary(model, vocabulary);
    note("warning: the model cannot keep the names of the --x columns. If they are not UTF-8, give --encoding.");
  }
}

History fit_on_data(const Arguments& arguments, const Model& model, FitOptions options) {
  Data data = read_main_data(arguments, model);
  if (data.vocabulary) keep_vocabulary(model, *data.vocabulary);
  Data validation;
  if (!arguments.validation.empty()) {
    validation = read_spared_data({"--validation", arguments.validation, arguments, model,
                                   data.vocabulary ? data.vocabulary : vocabulary_of(model)});
    check_apart(data, validation);
    if (!validation.dataset) options.validation_data = validation.tensors;
  } else if (data.dataset && arguments.validation_split > 0) {
    std::tie(data.dataset, validation.dataset) =
        data.dataset->split(arguments.validation_split, {.shuffle = data.may_be_sorted});
    validation.origin_of = data.origin_of;
  } else {
    options.validation_split = arguments.validation_split;
  }
  if (validation.dataset) options.validation_dataset = with_workers(*validation.dataset, arguments);
  return naming_rows(data, validation, [&] {
    return data.dataset ? model.fit(with_workers(*data.dataset, arguments), options)
                        : model.fit(data.tensors.inputs, data.tensors.labels, options);
  });
}

void run_fit(const Arguments& arguments) {
  if (!arguments.out.ends_with(".keras")) throw WrongUsage("--out must end in .keras");
  check_output("--out", arguments.out, data_paths(arguments));
  FitOptions options{.epochs = arguments.epochs, .batch_size = arguments.batch_size, .shuffle = !arguments.no_shuffle};
  options.max_skipped_batches = arguments.max_skipped;
  if (!arguments.checkpoint.empty())
    options.checkpoint = {.folder = arguments.checkpoint, .every = arguments.checkpoint_every, .save_on_signal = true};
  if (!arguments.history.empty()) {
    check_output("--history", arguments.history, data_paths(arguments, {arguments.model, arguments.out}));
    options.callbacks.push_back(JSONLogger(arguments.history));
  }
  const char* watched = arguments.validation.empty() && arguments.validation_split == 0 ? "loss" : "val_loss";
  if (arguments.patience) {
    options.callbacks.push_back(
        EarlyStopping({.monitor = watched, .patience = *arguments.patience, .restore_best_weights = true}));
  }

  const Model model = compiled_model(arguments, true);
  const History history = fit_on_data(arguments, model, options);
  model.save(arguments.out);
  note("Wrote " + arguments.out);
  const auto best = std::min_element(history.begin(), history.end(),
                                     [&](const Epoch& a, const Epoch& b) { return a.logs[watched] < b.logs[watched]; });
  print_result(to_string((arguments.patience ? *best : history.back()).logs));
}

}  // namespace

void run_command(const Arguments& arguments) {
  const std::string& name = arguments.command;
  (name == "summary"    ? run_summary
   : name == "predict"  ? run_predict
   : name == "evaluate" ? run_evaluate
                        : run_fit)(arguments);
}

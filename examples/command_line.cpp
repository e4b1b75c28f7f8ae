#include "command_line.h"

#include <trainer/process.h>
#include <trainer/profiler.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>
#include <iostream>

namespace {

int replicas = 0;
int64_t memory_limit = 0;

trainer::LabelledData load(const std::string& path, int inputs) {
  std::vector<std::string> names{"y"};
  for (int i = 0; i < inputs; ++i) names.push_back("x" + std::to_string(i));
  const auto arrays = trainer::load_npz(path, names);
  trainer::LabelledData data{{}, arrays["y"]};
  for (int i = 1; i <= inputs; ++i) data.inputs.push_back(arrays[names[i]]);
  return data;
}

/// CLI11 alone would read 010 as octal, and a number that is too large as the largest.
CLI::Validator decimal(int64_t least, int64_t most = INT64_MAX) {
  const auto rewrite = [=](std::string& text) -> std::string {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size())
      return "'" + text + "' is not a whole number of 64 bits";
    if (number < least) return text + " is less than " + std::to_string(least);
    if (number > most) return text + " is more than " + std::to_string(most);
    text = std::to_string(number);
    return "";
  };
  return {rewrite, ""};
}

CLI::Option* add_option(CLI::App& app, const Option& option) {
  const auto is_given = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  if (option.text != nullptr) return app.add_option(option.name, *option.text, option.help)->check(is_given);
  if (option.texts != nullptr) {
    return app.add_option(option.name, *option.texts, option.help)
        ->expected(static_cast<int>(option.texts->size()))
        ->check(is_given);
  }
  CLI::Option* added =
      app.add_option(option.name, *option.count, option.help)->transform(decimal(option.least, option.most));
  return *option.count < option.least ? added : added->capture_default_str();
}

void run_profiled(const std::function<void()>& body, const std::string& path) {
  trainer::Profiler().save_trace(path);  // A path that cannot be written shows before the work.
  trainer::Profiler profiler;
  body();
  if (trainer::process_rank() == 0) std::cerr << profiler.table() << '\n';
  profiler.save_trace(path);
}

}  // namespace

int run_program(int argc, char** argv, const char* description, const std::vector<Option>& options,
                const std::function<void()>& body) {
  CLI::App app(description);
  for (const Option& option : options) {
    CLI::Option* added = add_option(app, option);
    if (option.needs != nullptr) added->needs(option.needs);
  }
  int64_t seed = 0;
  int threads = 0;
  app.add_option("--seed", seed, "For weights, shuffling and dropout")
      ->transform(decimal(INT64_MIN))
      ->capture_default_str();
  app.add_option("--threads", threads, "By default, every core that the process may use")->transform(decimal(1, 1024));
  std::string device;
  app.add_option("--device", device, "cpu, cuda or cuda:N. By default, a GPU where one works.");
  app.add_option("--replicas", replicas, "GPUs, or on the CPU groups of threads, that share each batch")
      ->transform(decimal(1, 1024));
  app.add_option("--memory-limit", memory_limit, "The most for each device, such as 512M or 4G")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(decimal(1))
      ->type_name("SIZE");
  std::string mode;
  app.add_option("--determinism", mode, "By default TRAINER_DETERMINISM, or else reproducible")
      ->check(CLI::IsMember({"fast", "reproducible", "invariant"}));
  std::string profile;
  app.add_option("--profile", profile, "Print the time of each layer, and write a trace to this .json file")
      ->check([](const std::string& path) { return path.ends_with(".json") ? "" : "it must end in .json"; });
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  try {
    if (!device.empty()) trainer::set_default_device(trainer::parse_device(device));
    if (!mode.empty()) trainer::set_determinism(trainer::parse_determinism(mode));
    trainer::set_memory_limit(memory_limit);
    trainer::set_seed(seed);
    trainer::set_thread_count(threads);
    profile.empty() ? body() : run_profiled(body, profile);
  } catch (const trainer::Interrupted& stop) {
    if (trainer::process_rank() == 0) std::cerr << stop.what() << '\n';
    return stop.exit_status();
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
  return 0;
}

trainer::MirroredStrategy chosen_strategy(const trainer::MirroredStrategy& otherwise) {
  trainer::MirroredStrategy strategy = replicas > 0 ? trainer::MirroredStrategy(replicas) : otherwise;
  for (const trainer::Device device : strategy.devices()) trainer::set_memory_limit(memory_limit, device);
  return strategy;
}

int run_example(int argc, char** argv, const Example& example) {
  Run run{.data = {}, .options = {.epochs = example.epochs}};
  std::string data;
  std::string validation;
  std::string history;
  trainer::CheckpointOptions& checkpoint = run.options.checkpoint;
  int64_t checkpoint_every = 0;
  const std::string arrays = example.inputs == 1 ? "x0 and y" : "x0, x1 and y";
  std::vector<Option> options{
      {"--data", "An .npz file with the arrays " + arrays + ". Without it, data is generated.", &data},
      {"--validation", "The same, evaluated after each epoch", &validation},
      {"--epochs", "Passes over the data", nullptr, &run.options.epochs},
      {"--batch-size", "Rows in each step", nullptr, &run.options.batch_size},
      {"--checkpoint", "A folder for checkpoints, from which the same command resumes", &checkpoint.folder},
      {.name = "--checkpoint-every",
       .help = "In steps. By default, as often as costs 1%.",
       .count = &checkpoint_every,
       .needs = "--checkpoint"},
      {"--history", "A file for one line of JSON per epoch", &history}};
  options.insert(options.end(), example.more_options.begin(), example.more_options.end());

  return run_program(argc, argv, example.description, options, [&] {
    if (!data.empty()) run.data = load(data, example.inputs);
    if (!validation.empty()) run.options.validation_data = load(validation, example.inputs);
    for (const std::string& input : {data, validation}) {
      std::error_code absent;
      if (std::filesystem::equivalent(history, input, absent))
        throw trainer::UsageError("--history would overwrite " + input);
    }
    if (!history.empty()) run.options.callbacks.push_back(trainer::JSONLogger(history));
    if (checkpoint_every > 0) checkpoint.every = checkpoint_every;
    checkpoint.save_on_signal = !checkpoint.folder.empty();
    example.train(run);
  });
}

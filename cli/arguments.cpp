#include "arguments.h"

#include <trainer/determinism.h>
#include <trainer/device.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <filesystem>

namespace {

constexpr const char* kCsvGroup = "CSV and TSV files";

/// In decimal. By itself CLI11 reads 010 as 8.
CLI::Validator whole_number(int64_t least, int64_t most = INT64_MAX) {
  const std::string range = least == INT64_MIN  ? ""
                            : most == INT64_MAX ? std::to_string(least) + " or more"
                                                : std::to_string(least) + " to " + std::to_string(most);
  const auto check = [=](std::string& text) -> std::string {
    int64_t value = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
    if (error != std::errc() || stop != end || value < least || value > most)
      return "'" + text + "' is not a whole number" + (range.empty() ? "" : " of " + range);
    text = std::to_string(value);
    return "";
  };
  return {check, range};
}

template <auto kParse>
std::string problem_of(const std::string& text) {
  try {
    kParse(text);
    return "";
  } catch (const trainer::Error& error) {
    return error.what();
  }
}

template <class List>
CLI::Option* add_list(CLI::App* command, const char* name, List& list, const char* help) {
  return command->add_option(name, list, help)->delimiter(',')->allow_extra_args(false);
}

void add_mark(CLI::App* command, const char* name, std::optional<char>& mark, const char* help) {
  const auto set = [name, &mark](const std::string& text) {
    if (text != "tab" && text != "\\t" && text != "space" && text.size() != 1)
      throw CLI::ValidationError(name, "give one character, tab or space");
    mark = text.size() == 1 ? text[0] : text == "space" ? ' ' : '\t';
  };
  command->add_option_function<std::string>(name, set, help);
}

/// An enum whose values, from 0, have these names.
template <class Enum>
void add_choice(CLI::App* command, const char* name, Enum& value, const std::vector<std::string>& names,
                const char* help) {
  const auto set = [names, &value](const std::string& text) {
    value = static_cast<Enum>(std::find(names.begin(), names.end(), text) - names.begin());
  };
  command->add_option_function<std::string>(name, set, help)->check(CLI::IsMember(names));
}

/// Each option for CSV files has the name of its field in CsvOptions.
std::string spell_option(std::string_view field, std::string_view value) {
  std::string text = "--" + std::string(field) + " ";
  std::replace(text.begin(), text.end(), '_', '-');
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_.,/").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (std::all_of(value.begin(), value.end(), is_plain)) return text.append(value);
  text += '\'';
  for (const char letter : value) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + '\'';
}

void add_csv_options(CLI::App* command, Arguments& arguments) {
  trainer::CsvOptions& csv = arguments.csv;
  csv.spell_option = spell_option;
  const std::string outer_group = command->option_defaults()->get_group();
  command->option_defaults()->group(kCsvGroup);
  command
      ->add_option("--window", arguments.window, "Make sequences of this many rows, each labelled by the row after it")
      ->transform(whole_number(1));
  add_choice(command, "--missing", csv.missing, {"error", "drop", "fill"},
             "What becomes of a row with a missing value");
  command->add_option("--fill-value", csv.fill_value, "For --missing fill")->capture_default_str();
  add_list(command, "--missing-markers", csv.missing_markers,
           "More ways of writing a missing value, such as ? or -200");
  add_list(command, "--text-columns", static_cast<std::vector<std::string>&>(csv.text_columns),
           "Columns of categories, to be taken just as they are written");
  command->add_option("--ids-from", arguments.ids_from,
                      "For a model with no vocabulary: the training file, whose sorted categories give the ids");
  add_choice(command, "--unseen", csv.unseen, {"error", "drop", "add"},
             "What becomes of a category that the model lacks");
  add_mark(command, "--separator", csv.separator, "Between fields: a character, tab or space");
  add_mark(command, "--decimal", csv.decimal, "A point or a comma");
  add_mark(command, "--thousands", csv.thousands, "The mark between thousands");
  command->add_option("--header-line", csv.header_line, "The line with the names, from 1, or 0 for none")
      ->transform(whole_number(0));
  command->add_option("--row-names", csv.row_names,
                      "true if each row starts with a field that the header does not name");
  add_list(command, "--skip-lines", csv.skip_lines, "The numbers of lines to leave out")->transform(whole_number(1));
  command->add_option("--footer-lines", csv.footer_lines, "How many lines at the end to leave out")
      ->transform(whole_number(0));
  command->add_option("--quotes", csv.quotes, "false if a quote is a character like any other");
  command->add_option("--encoding", csv.encoding, "A name that iconv -l lists")->capture_default_str();
  command->option_defaults()->group(outer_group);
}

CLI::App* add_command(CLI::App& app, const char* name, const char* help, Arguments& arguments) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("MODEL", arguments.model, "A .keras file, or an .h5 file of Keras 2");
  command->add_option("--batch-size", arguments.batch_size, "Rows in each step")
      ->transform(whole_number(1))
      ->capture_default_str();
  command->add_option("--threads", arguments.threads, "By default, every core that the process may use")
      ->transform(whole_number(1, 1024));
  command->add_option("--device", arguments.device, "cpu, cuda or cuda:N. By default, a GPU where one works.")
      ->check(problem_of<trainer::parse_device>);
  command->add_option("--determinism", arguments.determinism, "fast, reproducible (the default) or invariant")
      ->check(problem_of<trainer::parse_determinism>);
  command
      ->add_option("--replicas", arguments.replicas, "Divide each batch among this many GPUs, or groups of CPU threads")
      ->transform(whole_number(1, 1024));
  command->add_option("--memory-limit", arguments.memory_limit, "The most for each device, such as 512M or 4G")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(whole_number(1).description(""))
      ->type_name("SIZE");
  return command;
}

void add_data(CLI::App* command, Arguments& arguments, bool has_loss) {
  command
      ->add_option("--data", arguments.data,
                   "An .npz or CSV file, HDF5 files or their folder, a folder of images for each class, or an .npy or "
                   "IDX file for each input and label")
      ->required();
  add_list(command, "--x", arguments.x, "The arrays for the model's inputs, in their order, or the columns");
  add_list(command, "--y", arguments.y,
           has_loss ? "The labels: an array for each output, or the columns"
                    : "Labels, to cover just the rows that evaluate does");
  if (has_loss)
    command->add_option("--loss", arguments.loss, "Such as mse or binary_crossentropy, in place of the file's");
  command->add_option("--workers", arguments.workers, "Threads that read streamed data. They change no result.")
      ->transform(whole_number(0, 256));
  command->add_option("--profile", arguments.profile,
                      "Print the time of each layer, and write a trace to this .json file");
  add_csv_options(command, arguments);
}

void add_fit_options(CLI::App* fit, Arguments& arguments) {
  fit->add_option("--out", arguments.out, "The .keras file for the trained model")->required();
  fit->add_option("--epochs", arguments.epochs, "Passes over the data")
      ->transform(whole_number(1))
      ->capture_default_str();
  fit->add_flag("--no-shuffle", arguments.no_shuffle, "Keep the rows in their order");
  fit->add_option("--seed", arguments.seed, "For shuffling and dropout. By default they go on as the file left them.")
      ->transform(whole_number(INT64_MIN));
  CLI::Option* validation =
      fit->add_option("--validation", arguments.validation, "Data like that of --data, evaluated after each epoch");
  fit->add_option("--validation-split", arguments.validation_split,
                  "The share of --data to hold out instead, such as 0.2")
      ->excludes(validation);
  fit->add_option("--patience", arguments.patience,
                  "Stop after this many epochs without a lower validation loss (or loss), and keep the best weights")
      ->transform(whole_number(0));
  fit->add_option("--max-skipped", arguments.max_skipped, "Batches of each epoch that may be left out for a NaN")
      ->transform(whole_number(0));
  fit->add_option("--optimizer", arguments.optimizer,
                  "adam, adamw, rmsprop or sgd, in place of the file's and its state");
  fit->add_option("--learning-rate", arguments.learning_rate, "In place of the optimizer's");
  fit->add_option("--history", arguments.history, "A file for one line of JSON per epoch");
  CLI::Option* checkpoint = fit->add_option("--checkpoint", arguments.checkpoint,
                                            "A folder for checkpoints, from which the same command resumes")
                                ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
  fit->add_option("--checkpoint-every", arguments.checkpoint_every, "In steps. By default, as often as costs 1%.")
      ->transform(whole_number(1))
      ->needs(checkpoint);
}

/// Commas may part paths too, unless they are in a file's name.
Paths split_at_commas(const Paths& given) {
  Paths paths;
  for (const std::string& path : given) {
    std::error_code absent;
    const Paths parts = std::filesystem::exists(path, absent) ? Paths{path} : CLI::detail::split(path, ',');
    paths.insert(paths.end(), parts.begin(), parts.end());
  }
  return paths;
}

void finish(const CLI::App& command, Arguments& arguments) {
  arguments.command = command.get_name();
  if (arguments.command == "doctor") return;
  // A list of paths takes in a model that follows it.
  for (Paths* paths : {&arguments.data, &arguments.validation}) {
    if (arguments.model.empty() && paths->size() > 1 &&
        (paths->back().ends_with(".keras") || paths->back().ends_with(".h5"))) {
      arguments.model = paths->back();
      paths->pop_back();
    }
    *paths = split_at_commas(*paths);
  }
  if (arguments.model.empty()) throw CLI::RequiredError("MODEL");
  if (!(arguments.validation_split >= 0 && arguments.validation_split < 1))
    throw CLI::ValidationError("--validation-split", "it is from 0 to below 1");
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0) continue;
    if (option->get_group() == kCsvGroup) arguments.csv_option = option->get_name();
    if (option->get_name() == "--batch-size") arguments.has_batch_size = true;
    if (option->get_name() == "--fill-value" && arguments.csv.missing != trainer::Missing::Fill)
      throw CLI::RequiresError("--fill-value", "--missing fill");
  }
}

}  // namespace

std::optional<int> parse_arguments(int argc, char** argv, Arguments& arguments) {
  CLI::App app("Runs and trains Keras models.", "trainer");
  app.require_subcommand(1);
  add_command(app, "summary", "Print the layers, and with --batch-size the memory that they need", arguments);
  CLI::App* predict = add_command(app, "predict", "Write the outputs for some data", arguments);
  add_data(predict, arguments, false);
  predict
      ->add_option("--out", arguments.out,
                   "A .csv or .npy file. Several outputs go to NAME_0.npy, NAME_1.npy and so on.")
      ->required();
  CLI::App* evaluate = add_command(app, "evaluate", "Print the loss and the metrics", arguments);
  add_data(evaluate, arguments, true);
  evaluate->add_flag("--json", arguments.json, "As one JSON object, at full precision");
  CLI::App* fit = add_command(app, "fit", "Train, and save the result", arguments);
  add_data(fit, arguments, true);
  add_fit_options(fit, arguments);
  app.add_subcommand("doctor", "Check the machine, the libraries and the GPUs")
      ->add_flag("--json", arguments.json, "As one JSON object");
  try {
    app.parse(argc, argv);
    finish(*app.get_subcommands().front(), arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return std::nullopt;
}

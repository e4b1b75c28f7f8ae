#include "models/checkpoints/history_state.h"

#include <sstream>

#include "core/fail.h"

namespace trainer {
namespace {

template <class T>
void keep_column(KeptState& state, std::string_view name, History& history, T Epoch::*member) {
  std::vector<T> column;
  for (const Epoch& epoch : history) column.push_back(epoch.*member);
  state(name, column);
  column.resize(history.size());
  for (size_t i = 0; i < history.size(); ++i) history[i].*member = column[i];
}

}  // namespace

void keep_history(KeptState state, History& history) {
  // A callback may add entries to the logs of some epochs only.
  std::vector<int64_t> counts;
  std::string names;
  std::vector<double> values;
  for (const Epoch& epoch : history) {
    counts.push_back(std::ssize(epoch.logs.entries));
    for (const auto& [name, value] : epoch.logs.entries) {
      names += name + '\0';
      values.push_back(value);
    }
  }
  state("log_counts", counts);
  state("log_names", names);
  state("log_values", values);
  if (state.reading()) history.assign(counts.size(), {});
  std::istringstream name_list(names);
  for (size_t i = 0, next = 0; state.reading() && i < counts.size(); ++i) {
    for (std::string name; std::ssize(history[i].logs.entries) < counts[i];) {
      if (next == values.size() || !std::getline(name_list, name, '\0')) fail<FileError>("its history is incomplete");
      history[i].logs.entries.emplace_back(name, values[next++]);
    }
  }
  keep_column(state, "number", history, &Epoch::number);
  keep_column(state, "steps", history, &Epoch::steps);
  keep_column(state, "skipped", history, &Epoch::skipped);
  keep_column(state, "seconds", history, &Epoch::seconds);
  keep_column(state, "data_seconds", history, &Epoch::data_seconds);
}

}  // namespace trainer

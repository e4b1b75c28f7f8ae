#pragma once

#include <trainer/model.h>

#include "arguments.h"

// Of several processes that were launched together, only the first prints and writes.

/// A line on stderr.
void note(const std::string& text);
/// A line on stdout.
void print_result(const std::string& text);

/// For a message, with commas, and cut short if it is long.
std::string joined(const std::vector<std::string>& names);

/// Every path that the command line gives for the data and its ids, and `more`.
Paths data_paths(const Arguments& arguments, Paths more = {});
/// Throws if `path` is one of `spared`, under any name.
void check_spares(const std::string& option, const std::string& path, const Paths& spared);
/// Throws if `path` cannot be written, or is one of `spared`. Call it before any work, so that none is lost to a
/// mistyped path.
void check_output(const std::string& option, const std::string& path, const Paths& spared);

/// The files that --out stands for: a CSV file, or an .npy file for each output.
Paths prediction_paths(const std::string& out, const trainer::Model& model);
void write_predictions(const Paths& paths, const trainer::Model& model, const trainer::Tensors& outputs,
                       const std::optional<trainer::CsvColumn>& origins);

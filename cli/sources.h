#pragma once

#include <trainer/model.h>

#include "arguments.h"

/// What --data or --validation holds: tensors, or a data set if it is streamed.
struct Data {
  trainer::LabelledData tensors = {};
  std::optional<trainer::Dataset> dataset = {};
  /// Whether the rows come class by class, so that their end is no fair sample.
  bool may_be_sorted = false;
  /// Every file that it comes from.
  Paths files = {};
  /// For data that gives ids to text or to classes.
  std::optional<trainer::Vocabulary> vocabulary = {};
  /// A column that tells where each row came from.
  std::optional<trainer::CsvColumn> origins = {};
  /// The same for the row of a DataError.
  std::function<std::string(int64_t row)> origin_of = {};
};

/// What a reader needs to know.
struct Request {
  /// "--data" or "--validation".
  std::string option;
  const Paths& paths;
  const Arguments& arguments;
  const trainer::Model& model;
  /// The ids that are settled already.
  std::optional<trainer::Vocabulary> vocabulary;
};

/// Reads any format.
Data read_data(const Request& request);

/// Throws if they share some files but not all, and warns if they share all.
void check_apart(const Data& training, const Data& validation);

Data read_table(const Request& request);
Data read_images(const Request& request);

/// In lower case, with its point.
std::string extension_of(const std::string& path);
/// What lies in a folder and is not hidden, sorted.
Paths entries_of(const std::string& folder);
/// Such as "numbers (None, 3), ids (None, 1)".
std::string list_of(const trainer::Symbols& symbols);

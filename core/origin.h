#pragma once

namespace trainer {

/// On whose behalf a kernel runs.
struct Origin {
  const char* subject = nullptr;  ///< A layer, a loss, a metric or the optimizer, from `intern`. Null for other code.
  bool backward = false;
};

/// Names what is at work in this thread until the scope ends, for faults that are raised after it returned and for
/// reports by layer.
class SubjectScope {
 public:
  explicit SubjectScope(Origin origin);
  /// Within the pass that is at work.
  explicit SubjectScope(const char* subject) : SubjectScope(Origin{subject, origin().backward}) {}
  ~SubjectScope();
  SubjectScope(const SubjectScope&) = delete;
  SubjectScope& operator=(const SubjectScope&) = delete;

  static Origin origin();
  /// The innermost scope's subject, or `otherwise`.
  static const char* current(const char* otherwise) {
    return origin().subject != nullptr ? origin().subject : otherwise;
  }

 private:
  Origin outer_;
};

}  // namespace trainer

#pragma once

#include "core/replica.h"
#include "dist/communicator.h"
#include "dist/mirrors.h"

namespace trainer {

/// A replica of a `ReplicaGroup`.
class Member final : public Replica {
 public:
  /// `local` is its place in the devices of `placement`.
  Member(const Placement& placement, int local, Communicator& communicator);

  void use(Mirrors& mirrors) { mirrors_ = &mirrors; }
  Device device() const { return device_; }
  /// Sets `shard`, and returns views of its rows.
  Tensors take_rows(TensorList batch, int64_t rows);

  TensorState& mirror(const std::shared_ptr<TensorState>& original) override { return mirrors_->of(local_, original); }
  bool shares(const Tensor& tensor) const override;
  void write_shared(FunctionRef<void(int part, int parts)> write) override;
  std::unique_ptr<GradientSums> gradient_sums() override;

  int64_t scratch_bytes(int64_t bytes) const override { return communicator_.scratch_bytes(bytes); }
  void start_sum(const View& values, const View& scratch, const char* purpose) override;
  void finish_sums() override { communicator_.finish_sums(local_); }
  void leave() noexcept override;

 private:
  int local_;
  Device device_;
  int part_;  // Among the replicas of its device.
  int parts_;
  Communicator& communicator_;
  Mirrors* mirrors_ = nullptr;
  bool writes_shared_ = false;
};

}  // namespace trainer

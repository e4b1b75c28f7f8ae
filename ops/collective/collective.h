#pragma once

#include "core/replica.h"
#include "trainer/tensor.h"

// Operations over all the replicas of a step. Each replica must call the same ones in the same order.

namespace trainer {

/// What a replica's GPU raises on learning that another's has a fault. The other's own error says more.
class PeerFault : public ReplicaError {
  using ReplicaError::ReplicaError;
};

/// By this thread, so far.
int64_t sums_started();

/// Room for `count` float32 or float64 values of a sum, and after them for this replica's word on its faults.
Tensor sum_buffer(int64_t count, DType dtype = DType::Float32);

/// Starts to replace the values in a `sum_buffer` with their sums over all replicas. A fault that stands on one
/// replica then stands on all.
void start_sum(std::string_view purpose, const Tensor& buffer);
/// The same for any contiguous tensor that starts its storage, with no word on faults.
void start_plain_sum(std::string_view purpose, const Tensor& values);
/// Makes the sums that this replica has started ready for use.
void finish_sums();

/// The sum of every replica's `x`, with gradients. It is float64 if `x` is, and otherwise float32. Outside a replica's
/// step it is `x`. Where `checked_as` names it, a value that is not finite is an error in the replica that holds it.
Tensor sum_over_replicas(const Tensor& x, std::string_view checked_as = {});

/// The global batch, from each replica's rows of it, with gradients. Outside a replica's step it is `x`.
Tensor all_rows(const Tensor& x);
/// This replica's rows of a tensor that has those of the global batch.
Tensor own_rows(const Tensor& x);

}  // namespace trainer

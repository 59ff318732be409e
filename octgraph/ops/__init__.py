"""Operations on tensors that know nothing of eyes."""

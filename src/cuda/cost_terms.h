/* The cost model's coefficients, which bench/tune fits to the times of many tilings. The fit also
 * absorbs what the model leaves out, so these are not measurements of the hardware. */

/* Cycles that a unit is busy for. */
TERM(instruction, 1.66)
TERM(l2_byte, 0.01)
TERM(read_byte, 0.0298)
TERM(written_byte, 0.0463)
TERM(bulk_store, 16)
TERM(bank_conflict, 1)

/* What a byte from L2 delays the traffic with memory. */
TERM(crossing_byte, 0.018)

/* Factors on bytes that are written in runs only so aligned; in 128 a row; and in 4. */
TERM(aligned_32, 1.2)
TERM(aligned_128, 1.12)
TERM(row_stores, 1.05)
TERM(lone_element, 3)

/* A warp's instructions. */
TERM(vector, 12.4)
TERM(copy, 11.4)
TERM(conversion, 1.56)
TERM(step, 4)
TERM(piece, 70)
TERM(scatter, 2.5)
TERM(sent_vector, 4)
TERM(stream_row, 36.6)
TERM(stream_line, 1.66)
TERM(mapped_line, 31.7)
TERM(vector_store, 15.1)

/* Cycles of one block's own pace. */
TERM(own_instruction, 2.57)
TERM(stage, 30)
TERM(fetch, 1370)
TERM(register_fetch, 260)
TERM(round, 404)
TERM(piece_round, 400)

/* Cycles to start a block and to pack its weights; and for the launches before and after. */
TERM(block, 7570)
TERM(packed_word, 120)
TERM(pack_launch, 6690)
TERM(packed_byte, 0.0777)
TERM(join_launch, 7000)
TERM(joined_byte, 0.03)

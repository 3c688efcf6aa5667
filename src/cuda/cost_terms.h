/* The cost model's coefficients, which bench/tune fits to the times of many tilings. The fit also
 * absorbs what the model leaves out, so these are not measurements of the hardware. */

/* Cycles that a unit is busy for. */
TERM(instruction, 1.63)
TERM(least_product, 24.4)
TERM(shared_read, 0.124)
TERM(shared_copy, 0.136)
TERM(narrow_copy, 0.548)
TERM(bank_conflict, 2.16)
TERM(input_byte, 0.0472)
TERM(narrow_byte, 0.0535)
TERM(weight_byte, 0.0123)
TERM(cold_weight_byte, 0.00555)
TERM(output_byte, 0.00997)
TERM(lone_sector, 1.81)
TERM(bulk_store, 2.57)
TERM(read_byte, 0.0536)
TERM(written_byte, 0.0652)

/* The bytes of weights at which half of cold_weight_byte is paid. */
TERM(warm_weights, 3.56e+06)

/* What a byte from L2 delays the traffic with memory. */
TERM(crossing_byte, 0.00916)

/* Factors on written bytes, by how they are written. */
TERM(partly_aligned, 1.07)
TERM(row_stores, 1.18)
TERM(mapped_stores, 1.04)
TERM(lone_element, 1.27)

/* A warp's instructions. */
TERM(visit, 26.8)
TERM(vector, 15.8)
TERM(copy, 5.46)
TERM(narrow_instruction, 12.1)
TERM(narrow_visit, 8.42)
TERM(step_before, 1.83)
TERM(tf32_operand, 9.78)
TERM(split_operand, 5.85)
TERM(half_operand, 17.5)
TERM(product, 4.61)
TERM(roll, 0.466)
TERM(step_after, 0.112)
TERM(vector_store, 17.7)
TERM(piece, 160)
TERM(sent_piece, 31.2)
TERM(scatter, 1.18)
TERM(sent_vector, 16.1)
TERM(bulk_row, 26.3)
TERM(stream_row, 39.9)
TERM(stream_line, 2.01)
TERM(mapped_line, 137)

/* Cycles of one block's own pace. */
TERM(own_instruction, 2.42)
TERM(fed_instruction, 2.12)
TERM(loader_instruction, 1.73)
TERM(sender_instruction, 5.32)
TERM(store_instruction, 0.951)
TERM(stage, 9.18)
TERM(fed_stage, 455)
TERM(product_wait, 0.731)
TERM(fetch, 1.93e+03)
TERM(refill, 1.18e+03)
TERM(register_fetch, 850)
TERM(fed_fetch, 357)
TERM(operand_fetch, 1.07e+04)
TERM(channel_fetch, 700)
TERM(round, 1.38e+03)
TERM(piece_round, 75.6)
TERM(sent_round, 35.8)

/* What is left of that pace with STAGGER; how much of a bulk store is waited for; and the price of
 * having no spare register. */
TERM(staggered, 0.647)
TERM(undrained, 0.175)
TERM(sent_undrained, 0.0133)
TERM(cramped, 0.122)

/* Cycles to start a block and to pack its weights; and for the launches before and after. */
TERM(block, 4.41e+03)
TERM(fed_block, 6.93e+03)
TERM(packed_word, 223)
TERM(pack_launch, 8.51e+03)
TERM(packed_byte, 0.0918)
TERM(join_launch, 9.88e+03)
TERM(joined_byte, 0.0508)

/* The cost model's coefficients, which bench/tune fits to the times of many tilings. The fit also
 * absorbs what the model leaves out, so these are not measurements of the hardware. */

/* Cycles that a unit is busy for. */
TERM(instruction, 1.22)
TERM(least_product, 27)
TERM(shared_read, 0.0361)
TERM(shared_copy, 0.0238)
TERM(narrow_copy, 0.269)
TERM(bank_conflict, 2.03)
TERM(input_byte, 0.0385)
TERM(narrow_byte, 0.0778)
TERM(weight_byte, 0.00342)
TERM(cold_weight_byte, 0.00339)
TERM(output_byte, 0.00444)
TERM(lone_sector, 2.14)
TERM(bulk_store, 1.46)
TERM(read_byte, 0.0723)
TERM(written_byte, 0.0413)

/* The bytes of weights at which half of cold_weight_byte is paid. */
TERM(warm_weights, 4e+06)

/* What a byte from L2 delays the traffic with memory. */
TERM(crossing_byte, 0.00692)

/* Factors on written bytes, by how they are written. */
TERM(partly_aligned, 1.2)
TERM(row_stores, 1.42)
TERM(staged_stores, 1.13)
TERM(lone_element, 0.612)

/* A warp's instructions. */
TERM(visit, 24.3)
TERM(vector, 23.5)
TERM(copy, 14.3)
TERM(narrow_instruction, 11.1)
TERM(narrow_visit, 4.21)
TERM(step_before, 2.39)
TERM(tf32_operand, 21.3)
TERM(corrected_operand, 3.52)
TERM(half_operand, 24.2)
TERM(product, 7.06)
TERM(roll, 0.152)
TERM(step_after, 0.191)
TERM(vector_store, 24.1)
TERM(piece, 353)
TERM(store_warp_piece, 182)
TERM(scatter, 0.578)
TERM(stored_vector, 10.9)
TERM(bulk_row, 12.2)
TERM(staged_row, 50.8)
TERM(staged_segment, 0.956)
TERM(scattered_segment, 165)

/* Cycles of one block's own pace. */
TERM(own_instruction, 2.04)
TERM(consumer_instruction, 1.37)
TERM(producer_instruction, 0.632)
TERM(store_warp_instruction, 8.62)
TERM(store_instruction, 0.344)
TERM(stage, 10.2)
TERM(consumer_stage, 706)
TERM(sole_consumer_stage, 501)
TERM(tile, 857)
TERM(product_wait, 0.469)
TERM(fetch, 2.15e+03)
TERM(refill, 2.14e+03)
TERM(register_fetch, 486)
TERM(producer_fetch, 170)
TERM(operand_fetch, 7.35e+03)
TERM(channel_fetch, 298)
TERM(round, 1.09e+03)
TERM(piece_round, 39.7)
TERM(store_warp_round, 124)

/* What is left of that pace with STAGGER; how much of a async_store store is waited for, without
 * store warps and with them; and the price of having no spare register. */
TERM(staggered, 0.765)
TERM(undrained, 0.167)
TERM(drain, 0.368)
TERM(awaited_storing, 0.552)
TERM(cramped, 0.106)

/* Cycles to start a block and to pack its weights; and for the launches before and after. */
TERM(block, 2.34e+03)
TERM(producer_block, 5.19e+03)
TERM(packed_word, 308)
TERM(gathered_weight, 0.6)
TERM(pack_launch, 1.22e+04)
TERM(packed_byte, 0.0677)
TERM(reduce_launch, 9.36e+03)
TERM(reduced_byte, 0.0753)

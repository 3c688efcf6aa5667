/* The cost model's coefficients, which bench/tune fits to the times of many tilings. The fit also
 * absorbs what the model leaves out, so these are not measurements of the hardware. */

/* Cycles that a unit is busy for. */
TERM(instruction, 1.83)
TERM(least_product, 10.9)
TERM(shared_read, 0.612)
TERM(shared_copy, 0.219)
TERM(narrow_copy, 0.706)
TERM(bank_conflict, 1.82)
TERM(input_byte, 0.0418)
TERM(narrow_byte, 0.069)
TERM(weight_byte, 0.00345)
TERM(cold_weight_byte, 0.0203)
TERM(output_byte, 0.0138)
TERM(lone_sector, 0.38)
TERM(bulk_store, 2.76)
TERM(read_byte, 0.0613)
TERM(written_byte, 0.0582)

/* The bytes of weights at which half of cold_weight_byte is paid. */
TERM(warm_weights, 3.29e+06)

/* What a byte from L2 delays the traffic with memory. */
TERM(crossing_byte, 0.0036)

/* Factors on written bytes, by how they are written. */
TERM(partly_aligned, 0.974)
TERM(row_stores, 1.21)
TERM(mapped_stores, 1.09)
TERM(lone_element, 6.98)

/* A warp's instructions. */
TERM(visit, 29.4)
TERM(vector, 14.6)
TERM(copy, 2.8)
TERM(narrow_instruction, 4.18)
TERM(narrow_visit, 14.2)
TERM(step_before, 0.95)
TERM(tf32_operand, 6.7)
TERM(split_operand, 7.1)
TERM(half_operand, 6.83)
TERM(product, 6.8)
TERM(roll, 0.981)
TERM(step_after, 0.211)
TERM(vector_store, 18.9)
TERM(piece, 67.5)
TERM(sent_piece, 40)
TERM(scatter, 1.26)
TERM(sent_vector, 13.5)
TERM(bulk_row, 22.9)
TERM(stream_row, 24.4)
TERM(stream_line, 5.28)
TERM(mapped_line, 117)

/* Cycles of one block's own pace. */
TERM(own_instruction, 2.46)
TERM(fed_instruction, 1.56)
TERM(loader_instruction, 1.82)
TERM(sender_instruction, 3)
TERM(store_instruction, 1.5)
TERM(stage, 11.7)
TERM(fed_stage, 413)
TERM(product_wait, 0.875)
TERM(fetch, 1670)
TERM(refill, 1130)
TERM(register_fetch, 611)
TERM(fed_fetch, 900)
TERM(operand_fetch, 16200)
TERM(channel_fetch, 3080)
TERM(round, 747)
TERM(piece_round, 128)
TERM(sent_round, 128)

/* What is left of that pace with STAGGER; how much of a bulk store is waited for; and the price of
 * having no spare register. */
TERM(staggered, 0.45)
TERM(undrained, 0.199)
TERM(sent_undrained, 0.1)
TERM(cramped, 0.035)

/* Cycles to start a block and to pack its weights; and for the launches before and after. */
TERM(block, 6270)
TERM(fed_block, 8660)
TERM(packed_word, 200)
TERM(pack_launch, 9130)
TERM(packed_byte, 0.138)
TERM(join_launch, 6650)
TERM(joined_byte, 0.0324)

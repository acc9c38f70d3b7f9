/* Included before each file of init's JSON library, and before its copy of json_probe.c, to rename what they define. */
#pragma once

#define json_probe init_json_probe

#define json_array init_json_array
#define json_array_append_new init_json_array_append_new
#define json_array_get init_json_array_get
#define json_array_size init_json_array_size
#define json_delete init_json_delete
#define json_dump_callback init_json_dump_callback
#define json_dump_file init_json_dump_file
#define json_false init_json_false
#define json_integer init_json_integer
#define json_integer_value init_json_integer_value
#define json_load_file init_json_load_file
#define json_loadb init_json_loadb
#define json_null init_json_null
#define json_object init_json_object
#define json_object_clear init_json_object_clear
#define json_object_del init_json_object_del
#define json_object_get init_json_object_get
#define json_object_iter init_json_object_iter
#define json_object_iter_key init_json_object_iter_key
#define json_object_iter_next init_json_object_iter_next
#define json_object_iter_value init_json_object_iter_value
#define json_object_key_to_iter init_json_object_key_to_iter
#define json_object_set_new init_json_object_set_new
#define json_object_set_new_nocheck init_json_object_set_new_nocheck
#define json_object_size init_json_object_size
#define json_pack init_json_pack
#define json_real init_json_real
#define json_real_value init_json_real_value
#define json_sprintf init_json_sprintf
#define json_string init_json_string
#define json_string_nocheck init_json_string_nocheck
#define json_string_value init_json_string_value
#define json_true init_json_true

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
polytap_part(polytap_network ${sources})

-- Conversations



-- Stored runs



-- Erasure
